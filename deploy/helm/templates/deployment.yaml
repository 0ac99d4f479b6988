apiVersion: apps/v1
kind: Deployment
{{ include "flyball.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  # A new pod stands by before an old one stops, so an upgrade is a takeover.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "flyball.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "flyball.labels" . | nindent 8 }}
      annotations:
        checksum/files: {{ toYaml .Values.files | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flyball.labels" . | nindent 14 }}
      containers:
        - name: flyball
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args:
            - run
            - --config=/etc/flyball/flyball.toml
            - --listen=0.0.0.0:9469
            {{- with .Values.bootstrapServer }}
            - {{ printf "--bootstrap-server=%s" . | quote }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - { name: http, containerPort: 9469 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: files, mountPath: /etc/flyball, readOnly: true }
            {{- range $name, $keys := .Values.secrets }}
            - { name: secret-{{ sha256sum $name | trunc 8 }}, mountPath: /secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - name: files
          configMap: { name: {{ .Release.Name | quote }} }
        {{- range $name, $keys := .Values.secrets }}
        - name: secret-{{ sha256sum $name | trunc 8 }}
          secret:
            secretName: {{ quote $name }}
            items:
              {{- range $keys }}
              - { key: {{ quote . }}, path: {{ quote . }} }
              {{- end }}
        {{- end }}
