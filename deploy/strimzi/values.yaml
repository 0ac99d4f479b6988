# Values for deploy/helm, in the namespace of a Strimzi Kafka called my-cluster that has a TLS listener with SCRAM on 9093.
# docs/production.md has the steps, and operators.yaml what Strimzi's operators need.
bootstrapServer: my-cluster-kafka-bootstrap:9093

# Strimzi keeps both: the first for the cluster, and the second for the KafkaUser called flyball.
secrets:
  my-cluster-cluster-ca-cert: [ca.crt]
  flyball: [password]

files:
  flyball.toml: |
    command-config = "client.properties"
    latency = "100ms"
    log-format = "json"

    # To govern a KafkaMirrorMaker2 called my-mirror too. Its connectors refer to secrets that only its workers can read,
    # so flyball needs a login of its own for each cluster.
    # connect-url = "http://my-mirror-mirrormaker2-api:8083"
    # [flows."source-alias->target-alias"]
    # source-command-config = "source.properties"
    # target-command-config = "client.properties"
  client.properties: |
    security.protocol=SASL_SSL
    ssl.truststore.type=PEM
    ssl.truststore.location=/secrets/my-cluster-cluster-ca-cert/ca.crt
    sasl.mechanism=SCRAM-SHA-512
    sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
        username="flyball" password="${directory:/secrets/flyball:password}";
