# The data directory's volume, which interLink's chart does not make.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: interlink-htcondor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
# That chart cannot set an fsGroup either, so this mounts the volume once with one. The daemon's user can then write to it.
apiVersion: batch/v1
kind: Job
metadata:
  name: interlink-htcondor-volume
spec:
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: own
          image: busybox:1.36
          command: [mkdir, -p, /volume/data]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /volume}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: interlink-htcondor}
