{{/* With weir.containerSecurity, the restricted Pod Security level. Takes a user's id. */}}
{{- define "weir.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "weir.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "weir.scheduling" -}}
{{ pick . "nodeSelector" "tolerations" "affinity" | toYaml }}
{{- end }}

{{- define "weir.pullSecrets" -}}
[{{ range .Values.image.pullSecrets }}{ name: {{ quote . }} }, {{ end }}]
{{- end }}
