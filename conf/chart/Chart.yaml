apiVersion: v2
name: interlink-htcondor
description: An HTCondor pool as a Kubernetes node
type: application
version: 2.0.0
appVersion: 2.0.0
