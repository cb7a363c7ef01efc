{{- if .Values.crds.install }}
{{- /* Templates rather than crds/, which Helm never upgrades. */}}
{{ .Files.Get "files/hostconfigs.yaml" }}
---
{{ .Files.Get "files/hoststates.yaml" }}
{{- end }}
