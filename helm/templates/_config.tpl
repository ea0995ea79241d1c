{{/* A part's tidegate.yaml. Agents get no `daemon` section, so a change of tokens does not restart them. */}}
{{- define "tidegate.config" -}}
{{- $values := .root.Values -}}
{{- $config := deepCopy $values.config -}}
{{- $_ := set $config "kubernetes" (merge ($config.kubernetes | default dict) (dict "namespace" .root.Release.Namespace)) -}}
{{- range $own := $config.virtual_clusters -}}
  {{- /* Helm reads a bare `off` as false. */ -}}
  {{- if eq (toString $own.moves) "false" }}{{ $_ := set $own "moves" "off" }}{{ end -}}
{{- end -}}
{{- if eq .component "agent" -}}
  {{- $_ := unset $config "daemon" -}}
  {{- $_ := set $config "node" (set ($config.node | default dict) "units" $values.agents.units) -}}
{{- else -}}
  {{- $tokens := dict -}}
  {{- range $name, $own := $values.tokens -}}
    {{- $file := dict "file" (printf "/etc/tidegate-tokens/%s" $name) -}}
    {{- $_ := set $tokens $name (set (pick $own "role" "tenant") "token" $file) -}}
  {{- end -}}
  {{- $daemon := merge (dict "listen" "0.0.0.0:9464" "tokens" $tokens) ($config.daemon | default dict) -}}
  {{- if $values.tls.secret -}}
    {{- $_ := set $daemon "tls" (dict "cert_file" "/etc/tidegate-tls/tls.crt" "key_file" "/etc/tidegate-tls/tls.key") -}}
  {{- end -}}
  {{- $_ := set $config "daemon" $daemon -}}
{{- end -}}
{{ toYaml $config }}
{{- end }}

{{- define "tidegate.configData" -}}
{{ merge (dict "tidegate.yaml" (printf "%s\n" (include "tidegate.config" .))) .root.Values.files | toYaml }}
{{- end }}

{{/* The workloads that the daemon reads, as JSON: {NAMESPACE: {RESOURCE: [the names that it resizes]}}. */}}
{{- define "tidegate.workloads" -}}
{{- $found := dict -}}
{{- $usual := (.Values.config.kubernetes | default dict).namespace | default .Release.Namespace -}}
{{- range $own := ternary dict .Values.config.virtual_clusters .Values.coordinator.dryRun -}}
  {{- $consumer := $own.consumer | default dict -}}
  {{- range $key, $resource := dict "deployment" "deployments" "stateful_set" "statefulsets" -}}
    {{- with get $consumer $key -}}
      {{- $parts := splitList "/" (toString .) -}}
      {{- $namespace := ternary (first $parts) (toString $usual) (eq (len $parts) 2) -}}
      {{- $resources := get $found $namespace | default dict -}}
      {{- $names := get $resources $resource | default list -}}
      {{- if ne (toString $consumer.keda | lower) "true" }}{{ $names = append $names (last $parts) }}{{ end -}}
      {{- $_ := set $found $namespace (set $resources $resource $names) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{ toJson $found }}
{{- end }}

{{/* A duration of the config, such as 1m30s, in whole seconds. */}}
{{- define "tidegate.seconds" -}}
{{- $seconds := 0.0 -}}
{{- range regexFindAll "[0-9.]+[a-z]+" (toString . | lower | nospace) -1 -}}
  {{- $unit := regexReplaceAll "^(ms|mil).*" (regexFind "[a-z]+" .) "t" | trunc 1 -}}
  {{- $size := get (dict "t" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400) $unit -}}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) $size) -}}
{{- end -}}
{{ ceil $seconds | int }}
{{- end }}

{{/* The longest that an agent waits for what it runs, and then 30 s to upload its last traces and leave. */}}
{{- define "tidegate.agentGracePeriod" -}}
{{- $config := .Values.config -}}
{{- $longest := ternary 110 10 (eq (toString ($config.node | default dict).spark_worker) "true") -}}
{{- range $own := $config.virtual_clusters -}}
  {{- with $own.consumer -}}
    {{- $longest = max $longest (include "tidegate.seconds" (.stop_deadline | default "30s")) -}}
  {{- end -}}
{{- end -}}
{{- range $own := $config.sources -}}
  {{- $longest = max $longest (add 5 (include "tidegate.seconds" ($own.timeout | default "120s"))) -}}
{{- end -}}
{{ add $longest 30 }}
{{- end }}
