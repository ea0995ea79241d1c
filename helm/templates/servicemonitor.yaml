{{- $own := .Values.monitoring.serviceMonitor -}}
{{- if $own.enabled -}}
{{- $token := get .Values.tokens $own.token -}}
{{- if or (not $token) $token.tenant -}}
  {{- fail "monitoring.serviceMonitor.token must name one of tokens that is not limited to a tenant." -}}
{{- end -}}
{{- if and .Values.tls.secret (not $own.tlsConfig) -}}
  {{- fail "monitoring.serviceMonitor.tlsConfig is empty. With tls.secret, give it the certificate's serverName, and its ca." -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "tidegate.labels" . | fromYaml) $own.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tidegate.selector" (dict "root" . "component" "coordinator") | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $own.interval }}
      # The series' own `region` and `node` win over the target's.
      honorLabels: true
      authorization:
        credentials: {name: {{ quote $token.secret }}, key: {{ quote $token.key }}}
      {{- if .Values.tls.secret }}
      scheme: https
      tlsConfig: {{- toYaml $own.tlsConfig | nindent 8 }}
      {{- end }}
{{- end }}
