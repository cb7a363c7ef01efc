{{- $name := printf "%s-controller" (include "hostconfig.name" .) }}
{{- $part := list . "controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hostconfig.labels" $part | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {{- include "hostconfig.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hostconfig.labels" $part | nindent 8 }}
        {{- with .Values.controller.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.controller.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.controller.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      terminationGracePeriodSeconds: 15
      {{- include "hostconfig.controllerPod" . | nindent 6 }}
      affinity:
        {{- with .Values.controller.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                {{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
                matchLabelKeys: [pod-template-hash]
                {{- end }}
                labelSelector:
                  matchLabels: {{- include "hostconfig.selector" $part | nindent 20 }}
        {{- end }}
      containers:
        - name: controller
          {{- include "hostconfig.image" . | nindent 10 }}
          command: [/hostconfig-controller]
          args:
            - --probe-address=[::]:{{ .Values.controller.probePort }}
            - --log-format={{ .Values.logFormat }}
            {{- with include "hostconfig.otherStartupTaint" . }}
            - --startup-taint={{ . }}
            {{- end }}
            - --drain-max-concurrent={{ .Values.drain.maxConcurrent }}
            - --drain-timeout={{ .Values.drain.timeout }}
            - --drain-retry-after={{ .Values.drain.retryAfter }}
            {{- if .Values.drain.deleteEmptyDirData }}
            - --drain-delete-emptydir-data
            {{- end }}
            {{- if .Values.drain.evictUnmanaged }}
            - --drain-evict-unmanaged
            {{- end }}
            {{- range .Values.drain.skipPods }}
            - {{ printf "--drain-skip-pods=%s" . | quote }}
            {{- end }}
            {{- range .Values.drain.waitForPods }}
            - {{ printf "--drain-wait-for-pods=%s" . | quote }}
            {{- end }}
            {{- range (.Values.gates | default dict).prometheusUrls }}
            - {{ printf "--gate-prometheus-url=%s" . | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: HOSTCONFIG_AGENT_PODS
              value: app.kubernetes.io/name=hostconfig,app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component=agent
            {{- include "hostconfig.env" . | nindent 12 }}
          ports:
            - {name: probes, containerPort: {{ .Values.controller.probePort }}}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "hostconfig.unprivileged" . | nindent 10 }}
          {{- with .Values.controller.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
