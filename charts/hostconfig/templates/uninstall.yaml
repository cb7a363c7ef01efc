{{- define "hostconfig.uninstallMetadata" -}}
name: {{ include "hostconfig.name" . }}-uninstall
labels: {{- include "hostconfig.labels" (list . "uninstall") | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.uninstall.releaseFinalizers }}
{{- $metadata := include "hostconfig.uninstallMetadata" . | nindent 2 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- $metadata }}
rules:
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- $metadata }}
{{ include "hostconfig.binding" (list . "uninstall" "ClusterRole") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- $metadata }}
spec:
  activeDeadlineSeconds: 120
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "hostconfig.labels" (list . "uninstall") | nindent 8 }}
    spec:
      serviceAccountName: {{ include "hostconfig.name" . }}-uninstall
      restartPolicy: Never
      {{- include "hostconfig.controllerPod" . | nindent 6 }}
      containers:
        - name: release-finalizers
          {{- include "hostconfig.image" . | nindent 10 }}
          command: [/hostconfig-controller, release-finalizers]
          env: {{- include "hostconfig.env" . | nindent 12 }}
          {{- include "hostconfig.unprivileged" . | nindent 10 }}
          {{- with .Values.controller.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
