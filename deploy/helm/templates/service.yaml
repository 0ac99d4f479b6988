apiVersion: v1
kind: Service
{{ include "flyball.metadata" . }}
spec:
  selector:
    {{- include "flyball.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 9469, targetPort: http }
