# A server that needs 15 s to come up. Its liveness probe would kill it after 4 s, but the startup probe holds
# liveness and readiness back for up to 60 s. `interlink-htcondor pods` shows the verdicts.
apiVersion: v1
kind: Pod
metadata:
  name: slow-starter
  annotations:
    htcondor-job.vk.io/network: private # so that port 8080 is free on any machine
spec:
  containers:
    - name: web
      image: busybox:1.36
      command: [sh, -c]
      args:
        - |
          echo "warming up"; sleep 15
          mkdir /tmp/www; echo ok > /tmp/www/health
          echo "serving"; exec httpd -f -p 8080 -h /tmp/www
      ports:
        - {name: http, containerPort: 8080}
      startupProbe:
        httpGet: {path: /health, port: http}
        periodSeconds: 2
        failureThreshold: 30
      readinessProbe:
        tcpSocket: {port: http}
        periodSeconds: 5
      livenessProbe:
        httpGet: {path: /health, port: http}
        periodSeconds: 2
        failureThreshold: 2
