{{- /* Adds queries and snapshots to the cluster's own view, edit and admin roles. */}}
{{- if not .Values.watchNamespaces }}
{{- $name := printf "%s-%s" (include "weir.name" .) .Release.Namespace }}
{{- $labels := include "weir.labels" (list . "users") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [weir.dev]
    resources: [streamingqueries, streamingqueries/status, streamingqueries/scale, querysnapshots]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [weir.dev]
    resources: [streamingqueries, streamingqueries/scale, querysnapshots]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
