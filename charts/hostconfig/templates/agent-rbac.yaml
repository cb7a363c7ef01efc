{{- $name := printf "%s-agent" (include "hostconfig.name" .) }}
{{- $labels := include "hostconfig.labels" (list . "agent") | nindent 4 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels }}
rules:
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch]}
  # The admission policy narrows this to one node.
  - {apiGroups: [hostconfig.dev], resources: [hoststates/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels }}
{{ include "hostconfig.binding" (list . "agent" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
rules:
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get]}
  # The agent has the API server connect to kubelet's port. The admission policy narrows this to the agent's own pod.
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
{{ include "hostconfig.binding" (list . "agent" "Role") }}
---
# Kubelet's Lease shows that it has reached the API server since a restart.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
  labels: {{- $labels }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
  labels: {{- $labels }}
{{ include "hostconfig.binding" (list . "agent" "Role") }}
