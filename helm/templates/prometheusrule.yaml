{{- $own := .Values.monitoring.rules -}}
{{- if $own.enabled -}}
{{- $groups := list -}}
{{- $unknown := $own.disabled -}}
{{- range $group := (.Files.Get "rules/alerts.yaml" | replace "docs/runbooks.md" $own.runbookUrl | fromYaml).groups -}}
  {{- $kept := list -}}
  {{- range $group.rules -}}
    {{- $unknown = without $unknown .alert -}}
    {{- if not (has .alert $own.disabled) }}{{ $kept = append $kept . }}{{ end -}}
  {{- end -}}
  {{- if $kept }}{{ $groups = append $groups (set $group "rules" $kept) }}{{ end -}}
{{- end -}}
{{- with $unknown -}}
  {{- fail (printf "monitoring.rules.disabled has %s, and there is no such alert." (first .)) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "tidegate.labels" . | fromYaml) $own.labels | toYaml | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
