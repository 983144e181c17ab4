# Prometheus alert rules. docs/reference/monitoring.md says how to scrape the daemon.
groups:
  - name: interlink-htcondor
    rules:
      - alert: InterlinkDaemonGone
        expr: max by (instance) (max_over_time(interlink_schedd_up[1d])) unless on (instance) interlink_schedd_up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The daemon on {{ $labels.instance }} no longer gives metrics."
          runbook: "Read its log. Jobs run on meanwhile, but nothing starts, ends or reports. A daemon that was retired alerts for a day."
      - alert: InterlinkScheddDown
        expr: interlink_schedd_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No schedd answers {{ $labels.instance }}."
          runbook: "Run `interlink-htcondor check`, which tells an expired credential from a schedd that is down."
      - alert: InterlinkAccessPointDown
        expr: interlink_access_point_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The access point {{ $labels.access_point }} does not answer."
          runbook: "Run `interlink-htcondor check`. New pods go to the other access points that take their namespace."
      - alert: InterlinkKubernetesDown
        expr: interlink_kubernetes_up == 0 or interlink_node_registered == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the API server, or does not hold its Lease."
          runbook: "`/readyz` names the cause. Check the kubeconfig, and that no second daemon has the same `Node.Name`."
      - alert: InterlinkNodeCertificateEnds
        expr: interlink_node_certificate_expiry_seconds - time() < 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no node certificate, or it ends within an hour."
          runbook: "New pods wait without one. The daemon's log names its request: approve that, or run `join` again."
      - alert: InterlinkDataDiskFull
        expr: interlink_data_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The data disk of {{ $labels.instance }} is full, and new pods are refused."
          runbook: "Free or add room, or delete finished pods, whose logs go with them. Do not remove files from the data directory."
      - alert: InterlinkDataDiskLow
        expr: interlink_data_disk_free_bytes / interlink_data_disk_size_bytes < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The data disk of {{ $labels.instance }} has less than a tenth free."
          runbook: "Enlarge it, or lower `MaxTotalLogSize`."
      - alert: InterlinkPodsInDoubt
        expr: interlink_pods_in_doubt > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something cannot be told about {{ $value }} pods."
          runbook: "`interlink-htcondor pods` says what cannot be read. The pods go on by themselves once it can."
      - alert: InterlinkPodsUnasked
        expr: interlink_pods_unasked > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nobody asks about {{ $value }} pods."
          runbook: "If interLink is running, their deletes were lost: `interlink-htcondor delete --unasked`."
      - alert: InterlinkSiteFailsPods
        expr: sum by (instance, reason) (increase(interlink_pod_results_total{reason=~"Job(Held|Lost|Refused)|Runner(Died|Failed)"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Pods fail with {{ $labels.reason }}, which is no fault of theirs."
          runbook: "Read such a pod's message, and run `interlink-htcondor check --job`."
      - alert: InterlinkQueueSlow
        expr: histogram_quantile(0.5, sum by (instance, le) (rate(interlink_queue_duration_seconds_bucket[1h]))) > 3600
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Half of the pods wait more than an hour for a machine."
          runbook: "`interlink-htcondor pods` says why they wait. Check the user's priority with `condor_userprio`."
      - alert: InterlinkPullsSlow
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(interlink_image_pull_duration_seconds_bucket[1h]))) > 300
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "One pull in ten takes more than five minutes."
          runbook: "Set `ImageCacheFolder`, or bring the registry closer to the pool."
      - alert: InterlinkLinksDown
        expr: interlink_links_up == 0 and on (instance) interlink_pods{state="Running"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods run, and none has a link to {{ $labels.instance }}."
          runbook: "`interlink-htcondor pods` and `check --job` say why. Check `Link.URL` and the firewall."
      - alert: InterlinkLoopStalls
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(interlink_event_loop_lag_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is slow to answer."
          runbook: "The daemon lacks CPU or memory: raise its limits, or move it."
