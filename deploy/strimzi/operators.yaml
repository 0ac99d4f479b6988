# What Strimzi's operators need, so that they leave flyball's settings alone and let it in.

# Not a whole resource: merge it into your Kafka.
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: my-cluster
spec:
  # Without Cruise Control, the Topic Operator deletes the throttled replica lists of every KafkaTopic.
  cruiseControl: {}
  entityOperator:
    template:
      userOperatorContainer:
        env:
          # Only if MirrorMaker 2 logs in as a user that has quotas and no KafkaUser: the User Operator would delete them.
          - name: STRIMZI_IGNORED_USERS_PATTERN
            value: ANONYMOUS|mirror-maker
---
# For a KafkaMirrorMaker2 called my-mirror. Strimzi's own policy opens its REST API only to itself and the Cluster Operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: my-mirror-admits-flyball
spec:
  podSelector:
    matchLabels: { strimzi.io/name: my-mirror-mirrormaker2 }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: flyball }
      ports:
        - port: 8083
