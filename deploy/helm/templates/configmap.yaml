apiVersion: v1
kind: ConfigMap
{{ include "flyball.metadata" . }}
data:
  {{- toYaml .Values.files | nindent 2 }}
