{{- $name := printf "%s-controller" (include "hostconfig.name" .) }}
{{- $labels := include "hostconfig.labels" (list . "controller") | nindent 4 }}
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
  # It deletes only the temporary configs of the plugin's `plan`, `run` and `reboot`.
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [hostconfig.dev], resources: [hostconfigs/status], verbs: [patch]}
  - {apiGroups: [hostconfig.dev], resources: [hoststates], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # To tell the deletion of a config from that of its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [hostconfigs.hostconfig.dev]
    verbs: [get]
  {{- range $at, $rule := (.Values.gates | default dict).rules }}
  {{- if and (or (has "" .apiGroups) (has "*" .apiGroups)) (or (has "secrets" .resources) (has "*" .resources)) }}
  {{- fail (printf "gates.rules[%d] would let the controller read every Secret; name the other resources that the gates need" $at) }}
  {{- end }}
  - {{ set (deepCopy $rule) "verbs" (list "list") | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels }}
{{ include "hostconfig.binding" (list . "controller" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
rules:
  - {apiGroups: [""], resources: [configmaps, pods, secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [hostconfig-controller-key], verbs: [get]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, delete]}
  # For the hooks of a drain.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostconfig-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
{{ include "hostconfig.binding" (list . "controller" "Role") }}
