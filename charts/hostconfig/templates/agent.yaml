{{- $name := printf "%s-agent" (include "hostconfig.name" .) }}
{{- $part := list . "agent" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hostconfig.labels" $part | nindent 4 }}
spec:
  updateStrategy:
    # Never a surge: a host has one writer.
    rollingUpdate: {maxUnavailable: {{ .Values.agent.maxUnavailable }}, maxSurge: 0}
  selector:
    matchLabels: {{- include "hostconfig.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hostconfig.labels" $part | nindent 8 }}
        {{- with .Values.agent.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.agent.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      hostPID: true
      # The agent must run before the CNI, so it uses the node's network and resolver.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      {{- with .Values.agent.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.agent.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.agent.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.agent.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          {{- include "hostconfig.image" . | nindent 10 }}
          command: [/hostconfig-agent]
          args:
            - run
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.agent.probePort }}
            - --probe-address=127.0.0.1:{{ . }}
            {{- end }}
            {{- if .Values.metrics.enabled }}
            - --scrape-ip=$(POD_IP)
          ports:
            - {name: metrics, containerPort: {{ .Values.agent.probePort }}}
            {{- end }}
          env:
            {{- if .Values.metrics.enabled }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- include "hostconfig.env" . | nindent 12 }}
            {{- with .Values.downloads }}
            - name: HOSTCONFIG_DOWNLOAD_PROXY
              {{- if .proxySecret }}
              valueFrom:
                secretKeyRef: {name: {{ .proxySecret | quote }}, key: proxy}
              {{- else }}
              value: {{ .proxy | replace "$" "$$" | quote }}
              {{- end }}
            - {name: HOSTCONFIG_DOWNLOAD_NO_PROXY, value: {{ .noProxy | quote }}}
            - {name: HOSTCONFIG_DOWNLOAD_CA, value: {{ .caBundle | quote }}}
            - {name: HOSTCONFIG_DOWNLOAD_MAX_BYTES, value: {{ .maxBytes | int64 | quote }}}
            - {name: HOSTCONFIG_DOWNLOAD_TIMEOUT, value: {{ .timeout | quote }}}
            {{- end }}
          {{- with .Values.agent.probePort }}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: {{ . }}, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          {{- with .Values.agent.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
