{{- $own := .Values.monitoring.dashboards -}}
{{- if $own.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "tidegate.labels" . | fromYaml) $own.labels | toYaml | nindent 4 }}
  {{- with $own.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  tidegate-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
