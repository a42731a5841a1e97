{{- /* Just enough of a Prometheus for the autoscaler: it scrapes Weir's pods, and keeps nothing for long. */}}
{{- if .Values.prometheus.enabled }}
{{- $name := printf "%s-prometheus" (include "weir.name" .) }}
{{- $component := list . "prometheus" }}
{{- $labels := include "weir.labels" $component }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}

{{- $role := printf "%s-%s" $name .Release.Namespace }}
{{- $namespaces := list "" }}
{{- with .Values.watchNamespaces }}{{ $namespaces = append . $.Release.Namespace | uniq }}{{ end }}
{{- range $namespace := $namespaces }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
rules:
  - { apiGroups: [''], resources: [pods], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }} }
subjects: [{ kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }} }]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
data:
  prometheus.yml: |
    {{- include "weir.prometheusConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- include "weir.selector" $component | nindent 4 }}
  ports: [{ name: web, port: 9090 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "weir.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.selector" $component | nindent 8 }}
      annotations:
        weir.dev/config-digest: {{ include "weir.prometheusConfig" . | sha256sum | trunc 8 | quote }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ include "weir.pullSecrets" . }}
      {{- include "weir.podSecurity" 65534 | nindent 6 }}
      {{- include "weir.scheduling" .Values.prometheus | nindent 6 }}
      containers:
        - name: prometheus
          image: {{ quote .Values.prometheus.image }}
          args:
            - --config.file=/etc/weir/prometheus.yml
            - --storage.tsdb.path=/data
            - --storage.tsdb.retention.time={{ .Values.prometheus.retention }}
          ports: [{ name: web, containerPort: 9090 }]
          resources: {{ toJson .Values.prometheus.resources }}
          {{- include "weir.containerSecurity" . | nindent 10 }}
          readinessProbe:
            httpGet: { path: /-/ready, port: web }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - { name: config, mountPath: /etc/weir, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - { name: config, configMap: { name: {{ $name }} } }
        - { name: data, emptyDir: {} }
{{- end }}
