# A Job for the virtual node: `kubectl apply -f conf/hello-job.yaml`.
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/hostname: htcondor}
      tolerations: [{key: virtual-node.interlink/no-schedule, operator: Exists}]
      containers:
        - name: main
          image: busybox:1.36
          command: [sh, -c]
          args: ['echo "hello from $HOSTNAME, an HTCondor job"']
