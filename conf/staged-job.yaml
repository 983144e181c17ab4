# An Indexed Job whose pods each fetch a file, count its words and upload the result.
# Put a server of yours in place of data.example.org, and list it under Policy.TransferURLs.
apiVersion: batch/v1
kind: Job
metadata:
  name: count-words
spec:
  completionMode: Indexed
  completions: 10
  parallelism: 10
  template:
    metadata:
      annotations:
        htcondor-job.vk.io/stage-in.input: https://data.example.org/words-$(JOB_COMPLETION_INDEX).txt
        htcondor-job.vk.io/stage-out.output: https://data.example.org/counts-$(JOB_COMPLETION_INDEX).txt
    spec:
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/hostname: htcondor
      tolerations:
        - {key: virtual-node.interlink/no-schedule, operator: Exists}
      containers:
        - name: count
          image: busybox:1.36
          command: [sh, -c]
          args:
            - cat /input/* | tr -s ' ' '\n' | sort | uniq -c > /output/counts-$(JOB_COMPLETION_INDEX).txt
          volumeMounts:
            - {name: input, mountPath: /input}
            - {name: output, mountPath: /output}
      volumes:
        # The limits tell HTCondor how much disk to find.
        - {name: input, emptyDir: {sizeLimit: 1Gi}}
        - {name: output, emptyDir: {sizeLimit: 100Mi}}
