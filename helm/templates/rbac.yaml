{{- if .Values.rbac.create }}
{{- $part := dict "root" . "component" "coordinator" "values" .Values.coordinator }}
{{- /* Releases of one name in two namespaces may both have workloads in a third. */}}
{{- $name := printf "%s.%s" (include "tidegate.name" .) .Release.Namespace }}
{{- range $namespace, $resources := include "tidegate.workloads" . | fromJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "tidegate.partLabels" $part | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: {{ keys $resources | sortAlpha | toJson }}
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  {{- range $resource, $names := $resources }}
  {{- /* A rule with no names would allow them all. */}}
  {{- if $names }}
  - apiGroups: [apps]
    resources: [{{ $resource }}/scale]
    resourceNames: {{ toJson $names }}
    verbs: [patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "tidegate.partLabels" $part | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "tidegate.serviceAccountName" $part }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
