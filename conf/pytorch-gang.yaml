# Two ranks of PyTorch that start together and find each other by name. See docs/how-to/run-a-gang.md.
apiVersion: v1
kind: Service
metadata:
  name: ranks
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      annotations:
        htcondor-job.vk.io/gang-size: "2"
    spec:
      subdomain: ranks
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/hostname: htcondor
      tolerations:
        - {key: virtual-node.interlink/no-schedule, operator: Exists}
      containers:
        - name: main
          image: pytorch/pytorch
          resources:
            requests: {cpu: 1, memory: 2Gi}
          env:
            - {name: MASTER_ADDR, value: train-0.ranks}
            - {name: MASTER_PORT, value: "29500"}
            - {name: WORLD_SIZE, value: "2"}
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          command:
            - python
            - -c
            - |
              import torch
              import torch.distributed as dist

              dist.init_process_group("gloo")
              values = torch.full((1_000_000,), dist.get_rank() + 1.0)
              dist.all_reduce(values)
              print(f"rank {dist.get_rank()} has the sum {values.mean():.0f}")
              dist.destroy_process_group()
