{{- $name := printf "%s-agent" (include "hostconfig.name" .) }}
{{- $labels := include "hostconfig.labels" (list . "agent") | nindent 4 }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels }}
spec:
  failurePolicy: Fail
  # The defaults are written out, or Argo CD would see a difference for ever.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [hostconfig.dev], apiVersions: ["*"], operations: [UPDATE], resources: [hoststates/status], scope: "*"}
      - {apiGroups: [""], apiVersions: ["*"], operations: [CONNECT], resources: [pods/proxy], scope: "*"}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - expression: >-
        request.operation != 'CONNECT' ||
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) == [request.name.split(':')[0]]
      message: an agent may probe only the ports of its own pod
      reason: Forbidden
    - expression: >-
        request.operation == 'CONNECT' ||
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: an agent may write only the status of its own node's HostState
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
