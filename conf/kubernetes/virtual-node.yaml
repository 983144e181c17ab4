apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: interlink-htcondor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: interlink-htcondor
spec:
  replicas: 1
  strategy: {type: Recreate} # a data directory has one daemon
  selector:
    matchLabels: {app.kubernetes.io/name: interlink-htcondor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: interlink-htcondor}
    spec:
      serviceAccountName: interlink-htcondor
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux} # which the virtual node is not
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # keeps the pods' files private across restarts
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: plugin
          image: interlink-htcondor
          imagePullPolicy: IfNotPresent
          args:
            - --collector-host=$(COLLECTOR_HOST)
            - --schedd-host=$(SCHEDD_NAME)
            - --token-file=/run/secrets/htcondor/token
          envFrom:
            - configMapRef: {name: interlink-htcondor-pool}
          # The daemon listens on loopback, which httpGet cannot reach.
          startupProbe:
            exec: &alive
              command: [curl, --fail, --silent, --show-error, "http://127.0.0.1:8000/healthz"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec: *alive
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            exec:
              command: [curl, --fail, --silent, --show-error, "http://127.0.0.1:8000/readyz"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &config {name: config, mountPath: /etc/interlink-htcondor, readOnly: true}
            - {name: data, mountPath: /var/lib/interlink-htcondor}
            - {name: htcondor-token, mountPath: /run/secrets/htcondor, readOnly: true}
            - {name: tmp, mountPath: /tmp}

        - name: interlink
          image: ghcr.io/interlink-hq/interlink/interlink:0.6.2
          env:
            - {name: INTERLINKCONFIGPATH, value: /etc/interlink-htcondor/InterLinkConfig.yaml}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext: *confined
          volumeMounts: [*config]

        - name: virtual-kubelet
          image: ghcr.io/interlink-hq/interlink/virtual-kubelet-inttw:0.6.2
          env:
            - {name: CONFIGPATH, value: /etc/interlink-htcondor/VirtualKubeletConfig.yaml}
            - {name: NODENAME, value: htcondor}
            - {name: KUBELET_PORT, value: "10250"}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: kubelet, containerPort: 10250}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext: *confined
          volumeMounts:
            - *config
            - {name: kubernetes-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: config
          configMap: {name: interlink-htcondor}
        - name: data
          persistentVolumeClaim: {claimName: interlink-htcondor}
        - name: tmp
          emptyDir: {}
        - name: htcondor-token
          secret:
            secretName: htcondor
            items: [{key: token, path: token}]
        # Spelt out, so that only the Virtual Kubelet has it.
        - name: kubernetes-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
