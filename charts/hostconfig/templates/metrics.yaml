{{- /* Takes (list $ OPTIONS): the metadata of an object that a monitoring stack picks up by label. */}}
{{- define "hostconfig.monitoringMetadata" -}}
{{- $root := first . -}}
name: {{ include "hostconfig.name" $root }}-metrics
namespace: {{ (last .).namespace | default $root.Release.Namespace | quote }}
labels:
  {{- $ours := include "hostconfig.labels" (list $root "metrics") | fromYaml }}
  {{- mergeOverwrite $ours ((last .).labels | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.metrics }}
{{- if and .enabled (not $.Values.agent.probePort) }}
{{- fail "metrics.enabled needs agent.probePort, where the agent serves its metrics; set it above 0" }}
{{- end }}
{{- if and .podMonitor.enabled (not .enabled) }}
{{- fail "metrics.podMonitor.enabled needs metrics.enabled=true, or the agents can't be scraped" }}
{{- end }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "hostconfig.monitoringMetadata" (list $ .podMonitor) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels:
      app.kubernetes.io/name: hostconfig
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
  podMetricsEndpoints:
    # The controller's port, then the agent's.
    - port: probes
      interval: {{ .podMonitor.interval | quote }}
    - port: metrics
      interval: {{ .podMonitor.interval | quote }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "hostconfig.monitoringMetadata" (list $ .prometheusRule) | nindent 2 }}
spec: {{- $.Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hostconfig.monitoringMetadata" (list $ .dashboard) | nindent 2 }}
data:
  hostconfig.json: | {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
