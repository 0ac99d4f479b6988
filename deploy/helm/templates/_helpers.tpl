{{- define "flyball.labels" -}}
app.kubernetes.io/name: flyball
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "flyball.metadata" -}}
metadata:
  name: {{ .Release.Name | quote }}
  labels:
    {{- include "flyball.labels" . | nindent 4 }}
{{- end }}
