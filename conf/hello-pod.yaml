# The pod that `./dev run` runs. To run it on a daemon of your own: interlink-htcondor run conf/hello-pod.yaml
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command: [sh, -c]
      args:
        - |
          echo "Hello from the pod $POD_NAME, which is an HTCondor job."
          for step in 1 2 3; do
            sleep 1
            echo "step $step of 3"
          done
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
      resources:
        requests: {cpu: 100m, memory: 128Mi}
