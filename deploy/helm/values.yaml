# Build it from deploy/Containerfile, and push it where your nodes can pull it.
image:
  repository: flyball
  tag: "" # the chart's appVersion
  pullSecrets: []

# One owns each scope, and the rest stand by.
replicas: 2

# HOST:PORT of the cluster whose moves are governed. It overrides flyball.toml.
bootstrapServer: ""

# The files of /etc/flyball. A change replaces the pods one by one.
files:
  flyball.toml: |
    latency = "100ms"
    log-format = "json"

# Secrets to mount: `NAME: [KEY]` gives /secrets/NAME/KEY, which a properties file reads as ${directory:/secrets/NAME:KEY}.
secrets: {}

env: []

# A CPU limit would pause the probe, and flyball would take that for a slow broker.
resources:
  requests: { cpu: 100m, memory: 64Mi }

# For the Prometheus Operator. It gives the job the name that deploy/alerts.yml expects.
podMonitor:
  enabled: false
  labels: {}

# For a cloud identity, such as the role that Amazon MSK admits.
serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
