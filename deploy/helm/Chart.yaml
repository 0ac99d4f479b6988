apiVersion: v2
name: flyball
description: Paces Kafka reassignments and MirrorMaker 2 by live latency
version: 0.1.0
appVersion: 0.1.0
