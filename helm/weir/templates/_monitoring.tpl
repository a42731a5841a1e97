{{/* For the operator's pods and the executors', which both serve /metrics on port 8080. */}}
{{- define "weir.scrapeAnnotations" -}}
{{- if .Values.monitoring.scrapeAnnotations -}}
prometheus.io/scrape: "true"
prometheus.io/port: "8080"
prometheus.io/path: /metrics
{{- end }}
{{- end }}
