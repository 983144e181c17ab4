# Mounts the data directory of the Helm release htcondor-node, while its daemon is stopped.
# docs/how-to/back-up-and-restore.md uses it. Any image with sh, find and tar will do.
apiVersion: v1
kind: Pod
metadata:
  name: htcondor-node-data
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: virtual-node.interlink/type, operator: DoesNotExist}]
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: data
      image: debian:13-slim
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /var/lib/interlink-htcondor}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: htcondor-node}
