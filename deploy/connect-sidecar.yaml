# flyball beside each worker of a Connect cluster that runs MirrorMaker 2. Copy the flyball container and its volume
# into your own Deployment. The sidecars elect an owner for each flow, and the rest stand by.
apiVersion: v1
kind: ConfigMap
metadata:
  name: flyball
data:
  flyball.toml: |
    # Any worker answers for the whole Connect cluster.
    connect-url = "http://localhost:8083"
    latency = "100ms"
    rpo = "60s"
    listen = "0.0.0.0:9469"
    log-format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: connect
spec:
  replicas: 3
  selector:
    matchLabels: { app: connect }
  template:
    metadata:
      labels: { app: connect }
    spec:
      containers:
        - name: connect
          image: your-connect-image
          ports:
            - { name: rest, containerPort: 8083 }
        - name: flyball
          image: flyball:0.1.0
          args: [run, --config, /etc/flyball/flyball.toml]
          ports:
            - { name: flyball, containerPort: 9469 }
          # No readiness probe: a cluster that flyball cannot reach must not take the worker out of its Service.
          livenessProbe:
            httpGet: { path: /healthz, port: flyball }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: flyball, mountPath: /etc/flyball, readOnly: true }
      volumes:
        - name: flyball
          configMap: { name: flyball }
