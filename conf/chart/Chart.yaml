apiVersion: v2
name: interlink-htcondor
description: An HTCondor pool as a Kubernetes node
type: application
version: 1.1.0
appVersion: 1.1.0
