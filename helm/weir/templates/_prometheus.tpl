{{/* How the operator reaches Prometheus: a part of its configuration file. */}}
{{- define "weir.prometheusAccess" -}}
{{- with .Values.prometheus }}
{{- if and .enabled .url }}
{{- fail "prometheus: set url to use your own Prometheus, or enabled to run the chart's, but not both" }}
{{- else if and (or .tokenFrom .caFrom) (not .url) }}
{{- fail "prometheus: tokenFrom and caFrom go only with url" }}
{{- else if .enabled }}
prometheus:
  url: http://{{ include "weir.name" $ }}-prometheus.{{ $.Release.Namespace }}.svc:9090
{{- else if .url }}
prometheus:
  url: {{ quote .url }}
  {{- if .tokenFrom }}
  tokenFile: /etc/weir/prometheus/tokenFrom
  {{- end }}
  {{- if .caFrom }}
  caFile: /etc/weir/prometheus/caFrom
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The files that it names, as sources of a projected volume. */}}
{{- define "weir.prometheusSecrets" -}}
{{- range $field, $value := pick .Values.prometheus "tokenFrom" "caFrom" }}
{{- with $value.secretKeyRef }}
- secret:
    name: {{ quote .name }}
    items: [{ key: {{ quote .key }}, path: prometheus/{{ $field }} }]
{{- end }}
{{- end }}
{{- end }}

{{- define "weir.prometheusConfig" -}}
global:
  scrape_interval: {{ .Values.prometheus.scrapeInterval }}
scrape_configs:
  - job_name: weir-executors
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: {{ toJson .Values.watchNamespaces }} }
        selectors:
          - { role: pod, label: 'app.kubernetes.io/managed-by=weir,app.kubernetes.io/component=executor' }
    # A pod's own word for its namespace does not count, so no tenant can scale another's query.
    relabel_configs:
      - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
    metric_relabel_configs:
      - { action: labeldrop, regex: exported_namespace }
  - job_name: weir-operator
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [{{ quote .Release.Namespace }}] }
        selectors:
          - { role: pod, label: 'app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component=operator' }
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
{{- end }}
