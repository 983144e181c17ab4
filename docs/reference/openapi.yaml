openapi: 3.1.0
info:
  title: interlink-htcondor
  version: 2.0.0
  description: >-
    The first five routes are interLink's plugin interface, in which GET requests carry a body. Callers send no
    credentials. Of the machine's users, only the daemon's own, root and SidecarUsers are served; callers from other
    machines or network namespaces are not checked. Every route can also answer 400 (not HTTP), 403 (another local
    user, or an Origin header), 405, 413, 431 and 503 (overloaded) with a Refusal.
servers:
  - url: http://127.0.0.1:8000
paths:
  /create:
    post:
      summary: Store a pod and submit its job. A repeat with the same UID makes no second job.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [pod]
              properties:
                pod: {$ref: "#/components/schemas/Pod"}
                jobScript: {type: string, description: A script that runs in place of the containers.}
                container:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      configMaps: {type: array, items: {type: object}}
                      secrets: {type: array, items: {type: object}}
                      projectedvolumemaps: {type: array, items: {type: object}}
      responses:
        "200":
          description: The pod is on the disk.
          content:
            application/json:
              schema:
                type: object
                properties:
                  PodUID: {type: string}
                  PodJID:
                    type: string
                    description: CLUSTER.PROC; empty while the schedd is away, or if the pod was deleted first.
        "400": {$ref: "#/components/responses/Refusal", description: Malformed; the message names the field.}
        "403": {$ref: "#/components/responses/Refusal", description: Against the site's policy or the pod is the node's.}
        "502": {$ref: "#/components/responses/Refusal", description: Refused by HTCondor; the message has its reason.}
        "503": {$ref: "#/components/responses/Refusal", description: Overloaded or out of disk.}
  /delete:
    post:
      summary: Stop a pod, remove its job and erase its files. An unknown pod is no error.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pod"}}}
      responses:
        "200":
          description: The deletion is on the disk, and is retried until the job has gone.
          content: {application/json: {schema: {type: object, properties: {PodUID: {type: string}}}}}
        "400": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal", description: The pod is the node's.}
        "503": {$ref: "#/components/responses/Refusal"}
  /status:
    get:
      summary: The state of the listed pods. An empty list is the ping.
      requestBody:
        content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Pod"}}}}
      responses:
        "200":
          description: >-
            A status for each pod, or the answer to the ping. The node's pods are left out, and so is an unknown pod
            whose create may be under way or whose job may yet be found.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: array, items: {$ref: "#/components/schemas/PodStatus"}}
                  - {$ref: "#/components/schemas/Ping"}
        "400": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/Refusal", description: The ping while HTCondor cannot be used and all of interLink's pods have finished.}
  /getLogs:
    get:
      summary: A container's output.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [PodUID, ContainerName]
              properties:
                PodUID: {type: string}
                ContainerName: {type: string}
                Opts:
                  type: object
                  properties:
                    Tail: {type: integer, minimum: 0}
                    Bytes: {type: integer, minimum: 0}
                    SinceSeconds: {type: integer}
                    SinceTime: {type: string, format: date-time}
                    Timestamps: {type: boolean}
                    Previous: {type: boolean}
                    Follow: {type: boolean}
      responses:
        "200": {description: The bytes as the container wrote them., content: {text/plain: {}}}
        "400": {$ref: "#/components/responses/Refusal", description: Malformed or the run has not started.}
        "403": {$ref: "#/components/responses/Refusal", description: The pod is the node's.}
        "404": {$ref: "#/components/responses/Refusal", description: No such pod or container.}
        "429": {description: The pod or its namespace has its share of streams., content: {text/plain: {}}}
        "503": {$ref: "#/components/responses/Refusal", description: A remote job's log cannot be reached.}
  /system-info:
    get:
      summary: Whether the schedd answers.
      responses:
        "200":
          description: The last contact with the schedd.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status: {enum: [ok, warning]}
                  timestamp: {type: string, format: date-time}
                  htcondor_connected: {type: boolean}
                  error: {type: string}
  /healthz:
    get:
      summary: Liveness.
      responses:
        "200": {description: The event loop runs.}
  /readyz:
    get:
      summary: Readiness, which follows the node's Ready condition.
      responses:
        "200": {description: Ready.}
        "503": {$ref: "#/components/responses/Refusal"}
  /metrics:
    get:
      summary: Metrics for Prometheus.
      responses:
        "200": {description: The text exposition format., content: {text/plain: {}}}
  /pods:
    get:
      summary: Every pod with its job, machine, probe verdicts and the reason why it waits or has failed.
      description: The pods that the daemon has as a node are shown only to its own user and root.
      parameters:
        - {name: uid, in: query, schema: {type: string}, description: Only this pod.}
      responses:
        "200":
          description: The pods, in no order.
          content:
            application/json:
              schema: {type: object, properties: {pods: {type: array, items: {$ref: "#/components/schemas/PodSummary"}}}}
  /pods/delete:
    post:
      summary: As /delete. The daemon's own user and root may also name a pod that the daemon has as a node.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pod"}}}
      responses:
        "200":
          description: The deletion is on the disk.
          content: {application/json: {schema: {type: object, properties: {PodUID: {type: string}}}}}
        "400": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal", description: The pod is the node's.}
        "503": {$ref: "#/components/responses/Refusal"}
  /node:
    get:
      summary: The pool as a Kubernetes Node.
      responses:
        "200": {description: A core/v1 Node., content: {application/json: {schema: {type: object}}}}
  /network:
    get:
      summary: The pods' range, and which nodes have a network agent.
      responses:
        "200":
          description: Empty without Network.PodCIDR. nodesWithoutAgent is absent until the cluster has been read.
          content:
            application/json:
              schema:
                type: object
                properties:
                  range: {type: string}
                  nodesWithAgent: {type: array, items: {type: string}}
                  nodesWithoutAgent: {type: array, items: {type: string}}
        "403": {$ref: "#/components/responses/Refusal"}
  /inventory:
    get:
      summary: Each machine's total and free hardware, and the sums.
      responses:
        "200":
          description: capacity.md describes the members.
          content:
            application/json:
              schema: {type: object, properties: {nodes: {type: array, items: {type: object}}, cluster: {type: object}}}
components:
  responses:
    Refusal:
      description: The request was refused.
      content:
        application/json:
          schema:
            type: object
            properties:
              error: {type: string}
              timestamp: {type: string, format: date-time}
  schemas:
    Pod: {type: object, description: A core/v1 Pod; pods.md lists the fields that count., required: [metadata]}
    PodStatus:
      type: object
      properties:
        name: {type: string}
        UID: {type: string}
        namespace: {type: string}
        JID: {type: string}
        containers: {type: array, items: {type: object, description: A core/v1 ContainerStatus.}}
        initContainers: {type: array, items: {type: object, description: A core/v1 ContainerStatus.}}
    Ping:
      type: object
      properties:
        status: {type: string, description: "`ok`, `warning` during an outage, or what the site's script says."}
        error: {type: string, description: Why the node takes no pods during an outage.}
        resources:
          type: object
          properties:
            cpu: {type: string}
            memory: {type: string}
            pods: {type: string}
            accelerators: {type: array, items: {type: object}}
        taints: {type: array, items: {type: object, description: A core/v1 Taint.}}
    PodSummary:
      type: object
      properties:
        uid: {type: string}
        name: {type: string}
        namespace: {type: string}
        job: {type: string}
        machine: {type: string}
        accessPoint: {type: string, description: Present if it went to an entry of AccessPoints.}
        state: {enum: [Pending, Running, Succeeded, Failed, Deleting]}
        notices: {type: array, items: {type: string}, description: What the pod asked for and does not get.}
        unaskedSeconds: {type: integer, description: Present once nobody has asked about the pod for a while.}
        link: {type: string, description: "With a Link section, for a pod that runs: `up`, or why it is not."}
        reason: {type: string}
        message: {type: string}
        containers:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              role: {enum: [main, init, sidecar]}
              state: {enum: [waiting, running, terminated]}
              reason: {type: string}
              message: {type: string}
              exitCode: {type: integer}
              restarts: {type: integer}
              started: {type: boolean}
              ready: {type: boolean}
              probedBy: {enum: [daemon, runner, ""]}
              lastProbeFailure: {type: string}
