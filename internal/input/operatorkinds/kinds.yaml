# Where operators' kinds keep their pod templates and counts. docs/kinds.md describes the form.

# Argo Rollouts. Surge during a rollout is not counted, as for a Deployment.
- group: argoproj.io
  kinds: [Rollout]
  let: {ref: =spec.workloadRef}
  replaces:
    if: =ref.scaleDown == "onsuccess" || ref.scaleDown == "progressively"
    kind: =ref.kind
    name: =ref.name
  pods:
  - let:
      source: =ref && object(ref.kind, ref.name)
    count: =scaled(spec.replicas || 1)
    template: =source.spec.template || source.template || spec.template

# KEDA
- group: keda.sh
  kinds: [ScaledObject]
  let:
    paused: =metadata.annotations["autoscaling.keda.sh/paused-replicas"]
  scales:
    kind: =spec.scaleTargetRef.kind || "Deployment"
    name: =spec.scaleTargetRef.name
    min: =paused || spec.minReplicaCount || 0
    max: =paused || spec.maxReplicaCount || 100
- group: keda.sh
  kinds: [ScaledJob]
  occasional: =(spec.minReplicaCount || 0) == 0
  suspended: =metadata.annotations["autoscaling.keda.sh/paused"] == true
  labels: {scaledjob.keda.sh/name: =metadata.name}
  pods:
  - let:
      jobs: =peak && (spec.maxReplicaCount || 100) || max(spec.minReplicaCount, 1)
    count: =jobs * min(spec.jobTargetRef.parallelism || 1, spec.jobTargetRef.completions)
    template: =spec.jobTargetRef.template
- group: keda.sh
  kinds: [TriggerAuthentication, ClusterTriggerAuthentication]

# A VerticalPodAutoscaler makes no pods. YAML reads an unquoted Off as false.
- group: autoscaling.k8s.io
  kinds: [VerticalPodAutoscaler]
  doubt: =spec.updatePolicy.updateMode != "Off" && spec.updatePolicy.updateMode != false && "the requests that it sets"
- group: autoscaling.k8s.io
  kinds: [VerticalPodAutoscalerCheckpoint]

# Knative. A service that scales to zero counts as one pod.
- group: serving.knative.dev
  kinds: [Service, Configuration]
  let: {notes: =spec.template.metadata.annotations}
  labels:
    ="serving.knative.dev/" + lower(kind): =metadata.name
  pods:
  - let:
      least: =notes["autoscaling.knative.dev/min-scale"] || notes["autoscaling.knative.dev/minScale"]
      most: =notes["autoscaling.knative.dev/max-scale"] || notes["autoscaling.knative.dev/maxScale"]
      percent: =notes["queue.sidecar.serving.knative.dev/resource-percentage"] || notes["queue.sidecar.serving.knative.dev/resourcePercentage"]
      cores: =quantity(spec.template.spec.containers[0].resources.requests.cpu)
      bytes: =quantity(spec.template.spec.containers[0].resources.requests.memory)
    count: =max(max(least, 1), peak && most)
    template:
    - =spec.template
    - spec:
        containers:
        - name: queue-proxy
          resources:
            requests:
              cpu: >-
                =notes["queue.sidecar.serving.knative.dev/cpu-resource-request"] ||
                percent && cores && min(max(floor(cores * 10 * percent), 25), 100) + "m" || "25m"
              memory: >-
                =notes["queue.sidecar.serving.knative.dev/memory-resource-request"] ||
                percent && bytes && min(max(floor(bytes * percent / 100), 50 * 1048576), 200 * 1048576)
    - if: =!spec.template.spec.affinity
      spec:
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector:
                  matchLabels:
                    ="serving.knative.dev/" + lower(kind): =metadata.name
                topologyKey: kubernetes.io/hostname
- group: serving.knative.dev
  kinds: [Revision, Route, DomainMapping]

# KubeRay. Under autoscaling, Volcano waits only for the least workers.
- group: ray.io
  kinds: [RayCluster, RayJob, RayService]
  let:
    ray: =spec.rayClusterSpec || spec.rayClusterConfig || spec
  if: =status.jobDeploymentStatus != "Complete" && status.jobDeploymentStatus != "Failed"
  suspended: =spec.suspend
  labels:
    ray.io/cluster: =kind == "RayCluster" && metadata.name || status.rayClusterName || status.activeServiceStatus.rayClusterName
  gangs:
  - if: >-
      =metadata.labels["ray.io/scheduler-name"] == "volcano" || metadata.labels["volcano.sh/queue-name"] ||
      metadata.labels["ray.io/gang-scheduling-enabled"]
    let:
      least: {each: =ray.workerGroupSpecs, pods: =!item.suspend && item.minReplicas * (item.numOfHosts || 1)}
    min: =ray.enableInTreeAutoscaling && 1 + sum(least)
  pods:
  - name: head
    count: =spec.clusterSelector && 0 || 1
    labels: {ray.io/node-type: head}
    template:
    - =ray.headGroupSpec.template
    - if: =ray.enableInTreeAutoscaling && ray.headGroupSpec.template
      let:
        usual: {requests: {cpu: 500m, memory: 512Mi}}
      spec: {containers: [{name: autoscaler, resources: =ray.autoscalerOptions.resources || usual}]}
    - if: =spec.submissionMode == "SidecarMode" && ray.headGroupSpec.template
      spec: &raySubmitter {containers: [{name: ray-job-submitter, resources: {requests: {cpu: 500m, memory: 200Mi}}}]}
  - each: =ray.workerGroupSpecs
    if: =!item.suspend
    let:
      wanted: =peak && ray.enableInTreeAutoscaling && item.maxReplicas || item.replicas || 0
    name: =item.groupName || "worker"
    count: =min(max(wanted, item.minReplicas), item.maxReplicas) * (item.numOfHosts || 1)
    labels: {ray.io/node-type: worker, ray.io/group: =item.groupName}
    template: =item.template
  - name: submitter
    if: =kind == "RayJob" && (spec.submissionMode || "K8sJobMode") == "K8sJobMode"
    template:
    - =spec.submitterPodTemplate
    - if: =!spec.submitterPodTemplate
      spec: *raySubmitter

# LeaderWorkerSet. The leader is one of a group's size.
- group: leaderworkerset.x-k8s.io
  kinds: [LeaderWorkerSet]
  let:
    groups: =scaled(spec.replicas || 1)
    shape: =spec.leaderWorkerTemplate
  labels: {leaderworkerset.sigs.k8s.io/name: =metadata.name}
  doubt: >-
    =metadata.annotations["leaderworkerset.sigs.k8s.io/exclusive-topology"] && "exclusive-topology" ||
    metadata.annotations["leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"] && "subgroup-exclusive-topology" ||
    shape.subGroupPolicy.subGroupPlacement && "subGroupPlacement" ||
    metadata.labels["kueue.x-k8s.io/queue-name"] && "Kueue's admission of each group whole"
  pods:
  - name: leader
    count: =groups
    let: {part: =shape}
    labels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}
    template:
    - =shape.leaderTemplate || shape.workerTemplate
    - &claims
      spec:
        volumes:
        - each: =part.volumeClaimTemplates
          name: =item.metadata.name
          ephemeral: {volumeClaimTemplate: {spec: =item.spec}}
  - name: worker
    count: =groups * ((shape.size || 1) - 1)
    let: {part: =shape}
    template: [=shape.workerTemplate, *claims]

# JobSet. Jobs that wait for others are counted as if all ran at once.
- group: jobset.x-k8s.io
  kinds: [JobSet]
  if: =!status.terminalState
  suspended: =spec.suspend
  labels: {jobset.sigs.k8s.io/jobset-name: =metadata.name}
  doubt: =metadata.annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"] && "exclusive-topology"
  pods:
  - each: =spec.replicatedJobs
    name: =item.name
    count: =(item.replicas || 1) * min(item.template.spec.parallelism || 1, item.template.spec.completions)
    labels: {jobset.sigs.k8s.io/replicatedjob-name: =item.name}
    template: =item.template.spec.template

# Kubeflow
- group: kubeflow.org
  kinds: [PyTorchJob, TFJob, MPIJob, XGBoostJob, PaddleJob, JAXJob, MXJob]
  if: =status.conditions["Succeeded"].status != "True" && status.conditions["Failed"].status != "True"
  suspended: =spec.runPolicy.suspend
  labels: {training.kubeflow.org/job-name: =metadata.name}
  gangs:
  - if: =spec.runPolicy.schedulingPolicy.minAvailable || spec.runPolicy.schedulingPolicy.queue
    min: =spec.runPolicy.schedulingPolicy.minAvailable
  pods:
  - each: >-
      =spec.pytorchReplicaSpecs || spec.tfReplicaSpecs || spec.mpiReplicaSpecs || spec.xgbReplicaSpecs ||
      spec.paddleReplicaSpecs || spec.jaxReplicaSpecs || spec.mxReplicaSpecs
    name: =lower(key)
    let:
      wanted: =item.replicas || kind == "MPIJob" && key == "Worker" && 0 || 1
    count: =key == "Worker" && scaled(peak && spec.elasticPolicy.maxReplicas || wanted) || wanted
    labels: {training.kubeflow.org/replica-type: =lower(key)}
    template: =item.template
- group: kubeflow.org
  kinds: [Notebook]
  suspended: =metadata.annotations["kubeflow-resource-stopped"] != null
  labels: {notebook-name: =metadata.name}
  pods:
  - template: =spec.template
- group: trainer.kubeflow.org
  kinds: [TrainJob]
  let:
    runtime: =object(spec.runtimeRef.kind || "ClusterTrainingRuntime", spec.runtimeRef.name).spec
  if: =status.conditions["Complete"].status != "True" && status.conditions["Failed"].status != "True"
  suspended: =spec.suspend
  labels: {jobset.sigs.k8s.io/jobset-name: =metadata.name}
  doubt: >-
    =!runtime && "its runtime is not in the input" ||
    runtime.template.spec.replicatedJobs["launcher"] && "its runtime's launcher" ||
    (spec.podTemplateOverrides || spec.podSpecOverrides || spec.runtimePatches) && "its changes to the runtime's pods"
  pods:
  - name: node
    count: =spec.trainer.numNodes || runtime.mlPolicy.numNodes
    template:
    - =runtime.template.spec.replicatedJobs["node"].template.spec.template
    - if: =spec.trainer.resourcesPerNode
      spec: {containers: [{name: node, resources: =spec.trainer.resourcesPerNode}]}
- group: trainer.kubeflow.org
  kinds: [TrainingRuntime]
- group: trainer.kubeflow.org
  kinds: [ClusterTrainingRuntime]
  clusterWide: true

# Kubeflow's Spark operator. Spark adds to the heap an overhead of at least 384 MiB.
- group: sparkoperator.k8s.io
  kinds: [SparkApplication, ScheduledSparkApplication]
  let:
    app: =spec.template || spec
    conf: =(spec.template || spec).sparkConf
  if: =status.applicationState.state != "COMPLETED" && status.applicationState.state != "FAILED"
  occasional: =kind == "ScheduledSparkApplication"
  suspended: =spec.suspend
  labels:
    sparkoperator.k8s.io/app-name: =kind == "SparkApplication" && metadata.name
    sparkoperator.k8s.io/scheduled-app-name: =kind != "SparkApplication" && metadata.name
  doubt: >-
    =(conf["spark.kubernetes.driver.podTemplateFile"] || conf["spark.kubernetes.executor.podTemplateFile"]) && "podTemplateFile" ||
    app.batchScheduler && app.batchScheduler != "default-scheduler" && "batchScheduler" ||
    peak && (app.dynamicAllocation.enabled || conf["spark.dynamicAllocation.enabled"] == true) &&
    !app.dynamicAllocation.maxExecutors && !conf["spark.dynamicAllocation.maxExecutors"] && "dynamic allocation with no maximum"
  pods:
  - each:
      driver: {role: =app.driver, pods: 1, extra: 0}
      executor:
        let:
          dynamic:
            if: =app.dynamicAllocation.enabled || conf["spark.dynamicAllocation.enabled"] == true
            initialExecutors: =app.dynamicAllocation.initialExecutors || conf["spark.dynamicAllocation.initialExecutors"]
            minExecutors: =app.dynamicAllocation.minExecutors || conf["spark.dynamicAllocation.minExecutors"]
            maxExecutors: =app.dynamicAllocation.maxExecutors || conf["spark.dynamicAllocation.maxExecutors"]
          fixed: =app.executor.instances || conf["spark.executor.instances"]
          python: =app["type"] == "Python" && mebibytes(conf["spark.executor.pyspark.memory"])
          offHeap: =conf["spark.memory.offHeap.enabled"] == true && mebibytes(conf["spark.memory.offHeap.size"])
        role: =app.executor
        pods: =peak && dynamic.maxExecutors || max(fixed, max(dynamic.initialExecutors, dynamic.minExecutors)) || 1
        extra: =(python || 0) + (offHeap || 0)
    let:
      role: =item.role
      gpu: =under(conf, "spark." + key + ".resource.gpu.")
      heap: =mebibytes(item.role.memory || conf["spark." + key + ".memory"] || "1g")
      overhead: =mebibytes(item.role.memoryOverhead || conf["spark." + key + ".memoryOverhead"])
      factor: >-
        =conf["spark." + key + ".memoryOverheadFactor"] || app.memoryOverheadFactor || conf["spark.kubernetes.memoryOverheadFactor"] ||
        (app["type"] == "Python" || app["type"] == "R") && 0.4 || 0.1
    name: =key
    count: =item.pods
    labels: {spark-role: =key}
    template:
    - =role.template
    - each: [spark.kubernetes., ="spark.kubernetes." + key + "."]
      spec: {nodeSelector: '=under(conf, item + "node.selector.")'}
    - metadata: {labels: '=under(conf, "spark.kubernetes." + key + ".label.")'}
    - metadata: {labels: =role.labels, annotations: =role.annotations}
      spec:
        nodeSelector: =role.nodeSelector || app.nodeSelector
        affinity: =role.affinity
        tolerations: =role.tolerations
        priorityClassName: =role.priorityClassName
        initContainers: =role.initContainers
        volumes: =app.volumes
        containers:
        - =role.sidecars
        - name: ="spark-kubernetes-" + key
          resources:
            requests:
              cpu: >-
                =role.coreRequest || conf["spark.kubernetes." + key + ".request.cores"] ||
                role.cores || conf["spark." + key + ".cores"] || 1
              memory: =floor(heap + (overhead || max(heap * factor, 384)) + item.extra) + "Mi"
              =role.gpu.name || gpu.vendor + "/gpu": =role.gpu.quantity || gpu.amount

# Flink. A session cluster starts task managers only for the jobs that it is given.
- group: flink.apache.org
  kinds: [FlinkDeployment]
  let:
    conf: =under(spec.flinkConfiguration, "")
  suspended: =spec.job.state == "suspended"
  labels: {app: =metadata.name}
  doubt: >-
    =!spec.job && !spec.taskManager.replicas && "the task managers of a session cluster" ||
    (conf["job.autoscaler.enabled"] == true || conf["kubernetes.operator.job.autoscaler.enabled"] == true) && "its autoscaler" ||
    under(conf, "pipeline.jobvertex-parallelism-overrides") && "parallelism overrides" ||
    conf["external-resources"] && "external-resources" ||
    (under(conf, "kubernetes.jobmanager.node-selector") || under(conf, "kubernetes.taskmanager.node-selector") ||
    conf["kubernetes.jobmanager.tolerations"] || conf["kubernetes.taskmanager.tolerations"]) && "placement in flinkConfiguration"
  pods:
  - each:
      jobmanager: {role: =spec.jobManager, pods: =spec.jobManager.replicas, cpu: 1}
      taskmanager:
        let:
          tasks: =spec.job && (spec.job.parallelism != 0 && spec.job.parallelism || conf["parallelism.default"] || 1)
          slots: =conf["taskmanager.numberOfTaskSlots"] || 1
        role: =spec.taskManager
        cpu: =slots
        pods: =spec.taskManager.replicas || ceil(tasks / slots) || 0
    name: =key
    count: =item.pods
    labels: {component: =key}
    template:
    - =spec.podTemplate
    - =item.role.podTemplate
    - spec:
        containers:
        - name: flink-main-container
          resources:
            requests:
              cpu: =item.role.resource.cpu || conf["kubernetes." + key + ".cpu.amount"] || conf["kubernetes." + key + ".cpu"] || item.cpu
              memory: =ceil(mebibytes(item.role.resource.memory || conf[key + ".memory.process.size"])) + "Mi"
              ephemeral-storage: =item.role.resource.ephemeralStorage
    - if: =item.role.resources
      spec: {containers: [{name: flink-main-container, resources: =item.role.resources}]}
- group: flink.apache.org
  kinds: [FlinkStateSnapshot]

# CloudNativePG
- group: postgresql.cnpg.io
  kinds: [Cluster]
  let:
    place: =spec.affinity
    apart:
      labelSelector: {matchLabels: {cnpg.io/cluster: =metadata.name, cnpg.io/podRole: instance}}
      topologyKey: =spec.affinity.topologyKey || "kubernetes.io/hostname"
  suspended: =metadata.annotations["cnpg.io/hibernation"] == "on"
  labels: {cnpg.io/cluster: =metadata.name, cnpg.io/podRole: instance}
  pods:
  - count: =scaled(spec.instances || 1)
    template:
    - metadata: =spec.inheritedMetadata
      spec:
        containers: [{name: postgres, resources: =spec.resources}]
        nodeSelector: =place.nodeSelector
        tolerations: =place.tolerations
        topologySpreadConstraints: =spec.topologySpreadConstraints
        priorityClassName: =spec.priorityClassName
        affinity:
          nodeAffinity: =place.nodeAffinity
          podAffinity: =place.additionalPodAffinity
          podAntiAffinity: =place.additionalPodAntiAffinity
        volumes:
        - each: {pgdata: =spec.storage, pg-wal: =spec.walStorage}
          name: =key
          ephemeral:
            volumeClaimTemplate:
              spec: {storageClassName: =item.storageClass || item.pvcTemplate.storageClassName}
        - each: =spec.tablespaces
          name: ="tablespace-" + key
          ephemeral:
            volumeClaimTemplate:
              spec: {storageClassName: =item.storage.storageClass || item.storage.pvcTemplate.storageClassName}
    - if: =place.enablePodAntiAffinity != false && place.podAntiAffinityType == "required"
      spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [=apart]}}}
    - if: =place.enablePodAntiAffinity != false && place.podAntiAffinityType != "required"
      spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: =apart}]}}}
- group: postgresql.cnpg.io
  kinds: [Pooler]
  labels: {cnpg.io/poolerName: =metadata.name}
  pods:
  - count: =scaled(spec.instances || 1)
    template: [{spec: {containers: [{name: pgbouncer}]}}, =spec.template]
- group: postgresql.cnpg.io
  kinds: [Backup, ScheduledBackup, Database, Publication, Subscription, ImageCatalog, ClusterImageCatalog]

# Strimzi. A node pool takes from its Kafka the resources or the template that it lacks.
- group: kafka.strimzi.io
  kinds: [Kafka]
  let:
    entity: =spec.entityOperator
    pooled: =metadata.annotations["strimzi.io/node-pools"] == "enabled" || !spec.kafka.replicas
    hasPools: =labelled("KafkaNodePool", "strimzi.io/cluster", metadata.name)
  labels: {strimzi.io/cluster: =metadata.name, strimzi.io/kind: Kafka}
  doubt: =pooled && !hasPools && "its node pools are not in the input"
  pods:
  - {if: =pooled || hasPools, count: 0}
  - each:
      kafka: =!pooled && !hasPools && spec.kafka
      zookeeper: =spec.zookeeper
      cruise-control: =spec.cruiseControl
      kafka-exporter: =spec.kafkaExporter
    let: {part: =item, pod: =item.template.pod}
    name: =key
    count: =item.replicas
    labels: {strimzi.io/name: =metadata.name + "-" + key}
    template: &strimzi
      metadata: =pod.metadata
      spec:
        containers: [{name: main, resources: =part.resources}]
        affinity: =pod.affinity
        tolerations: =pod.tolerations
        topologySpreadConstraints: =pod.topologySpreadConstraints
        priorityClassName: =pod.priorityClassName
        volumes:
        - each: [=part.storage.volumes || part.storage]
          if: =item["type"] == "persistent-claim"
          name: ="data-" + key
          ephemeral: {volumeClaimTemplate: {spec: {storageClassName: =item.class}}}
  - name: entity-operator
    if: =entity.topicOperator || entity.userOperator
    let: {part: {resources: =entity.topicOperator.resources}, pod: =entity.template.pod}
    labels: {strimzi.io/name: =metadata.name + "-entity-operator"}
    template:
    - *strimzi
    - spec: {containers: [{name: user-operator, resources: =entity.userOperator.resources}]}
- group: kafka.strimzi.io
  kinds: [KafkaNodePool]
  let:
    cluster: =metadata.labels["strimzi.io/cluster"]
    kafka: =object("Kafka", metadata.labels["strimzi.io/cluster"]).spec.kafka
  labels: {strimzi.io/cluster: =cluster, strimzi.io/pool-name: =metadata.name}
  doubt: =!kafka && "its Kafka is not in the input"
  pods:
  - let:
      part: {resources: =spec.resources || kafka.resources, storage: =spec.storage}
      pod: =(spec.template || kafka.template).pod
    count: =scaled(spec.replicas)
    template:
    - *strimzi
    - metadata: {labels: {strimzi.io/kind: Kafka, strimzi.io/name: =cluster + "-kafka"}}
- group: kafka.strimzi.io
  kinds: [KafkaConnect, KafkaMirrorMaker2, KafkaMirrorMaker, KafkaBridge]
  labels: {strimzi.io/cluster: =metadata.name, strimzi.io/kind: =kind}
  pods:
  - let: {part: =spec, pod: =spec.template.pod}
    count: =scaled(spec.replicas || kind == "KafkaBridge" && 1 || 3)
    template: *strimzi
- group: kafka.strimzi.io
  kinds: [KafkaTopic, KafkaUser, KafkaConnector, KafkaRebalance]
- group: core.strimzi.io
  kinds: [StrimziPodSet]

# Elastic Cloud on Kubernetes. A container with no resources gets the operator's.
- group: elasticsearch.k8s.elastic.co
  kinds: [Elasticsearch]
  labels: {elasticsearch.k8s.elastic.co/cluster-name: =metadata.name, common.k8s.elastic.co/type: elasticsearch}
  let:
    uncounted: {each: =spec.nodeSets, if: =item.count == null}
  doubt: >-
    =some(spec.nodeSets, "zoneAwareness") && "zoneAwareness" || some(spec.nodeSets, "resources") && "a node set's resources" ||
    uncounted[0] && "a node set with no count"
  pods:
  - each: =spec.nodeSets
    let: {part: =item, container: elasticsearch, usual: {memory: 2Gi}}
    name: =item.name
    count: =item.count || 0
    labels: {elasticsearch.k8s.elastic.co/statefulset-name: =metadata.name + "-es-" + item.name}
    template:
    - &elastic
      each:
      - =part.podTemplate
      - let:
          own: =part.podTemplate.spec.containers[container].resources
        if: =!own.requests && !own.limits
        spec: {containers: [{name: =container, resources: {requests: =usual}}]}
      - *claims
      metadata: =item.metadata
      spec: =item.spec
    - if: =!item.volumeClaimTemplates && !item.podTemplate.spec.volumes["elasticsearch-data"]
      spec: {volumes: [{name: elasticsearch-data, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}
    - if: =!item.podTemplate.spec.affinity
      spec:
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector: {matchLabels: {elasticsearch.k8s.elastic.co/cluster-name: =metadata.name}}
                topologyKey: kubernetes.io/hostname
- group: kibana.k8s.elastic.co
  kinds: [Kibana]
  let: {part: =spec, container: kibana, usual: {memory: 2Gi}}
  labels: {kibana.k8s.elastic.co/name: =metadata.name}
  pods: &elasticApp
  - count: =scaled(spec.count || 0)
    template: *elastic
- group: apm.k8s.elastic.co
  kinds: [ApmServer]
  let: {part: =spec, container: apm-server, usual: {memory: 512Mi}}
  labels: {apm.k8s.elastic.co/name: =metadata.name}
  pods: *elasticApp
- group: logstash.k8s.elastic.co
  kinds: [Logstash]
  let: {part: =spec, container: logstash, usual: {cpu: 1, memory: 2Gi}}
  labels: {logstash.k8s.elastic.co/name: =metadata.name}
  pods: *elasticApp
- group: enterprisesearch.k8s.elastic.co
  kinds: [EnterpriseSearch]
  let: {part: =spec, container: enterprise-search, usual: {memory: 4Gi}}
  labels: {enterprisesearch.k8s.elastic.co/name: =metadata.name}
  pods: *elasticApp

# Prometheus operator. The reloader's size is the default of the operator's flags.
- group: monitoring.coreos.com
  kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  let:
    app: =kind == "PrometheusAgent" && "prometheus-agent" || kind == "ThanosRuler" && "thanos-ruler" || lower(kind)
    scrapes: =kind == "Prometheus" || kind == "PrometheusAgent"
  labels: {app.kubernetes.io/name: =app, app.kubernetes.io/instance: =metadata.name}
  doubt: =spec.mode == "DaemonSet" && "mode DaemonSet"
  pods:
  - let:
      main: =scrapes && "prometheus" || app
      claim: =spec.storage.volumeClaimTemplate || spec.storage.ephemeral.volumeClaimTemplate
    count: =scrapes && (spec.replicas || 1) * scaled(spec.shards || 1) || scaled(spec.replicas || 1)
    template:
    - metadata: {labels: =spec.podMetadata.labels, annotations: =spec.podMetadata.annotations}
      spec:
        nodeSelector: =spec.nodeSelector
        affinity: =spec.affinity
        tolerations: =spec.tolerations
        topologySpreadConstraints: =spec.topologySpreadConstraints
        priorityClassName: =spec.priorityClassName
        initContainers: =spec.initContainers
        volumes:
        - =spec.volumes
        - {if: =claim, name: db, ephemeral: {volumeClaimTemplate: {spec: =claim.spec}}}
        containers:
        - {name: =main, resources: =spec.resources}
        - {name: config-reloader, resources: {requests: {cpu: 10m, memory: 50Mi}}}
        - {if: =spec.thanos, name: thanos-sidecar, resources: =spec.thanos.resources}
    - if: =!scrapes && !spec.resources.requests.memory
      spec: {containers: [{name: =main, resources: {requests: {memory: 200Mi}}}]}
    - if: =spec.hostNetwork && !spec.listenLocal
      spec:
        hostNetwork: true
        containers:
        - name: =main
          ports: [{containerPort: =scrapes && 9090 || kind == "Alertmanager" && 9093 || 10902}]
        - {name: config-reloader, ports: [{containerPort: 8080}]}
    - metadata: {labels: {=app: =metadata.name, app.kubernetes.io/managed-by: prometheus-operator}}
      spec: {containers: =spec.containers}

# Others that wrap a pod template
- group: batch.volcano.sh
  kinds: [Job]
  if: =status.state.phase != "Completed" && status.state.phase != "Failed" && status.state.phase != "Terminated"
  suspended: =status.state.phase == "Aborted"
  labels: {volcano.sh/job-name: =metadata.name}
  doubt: =spec.networkTopology && spec.networkTopology.mode != "soft" && "networkTopology"
  gangs:
  - let:
      least: {each: =spec.tasks, pods: =item.minAvailable || item.replicas}
    min: =spec.minAvailable != 0 && spec.minAvailable || sum(least)
  pods:
  - each: =spec.tasks
    name: =item.name
    count: =item.replicas || 0
    labels: {volcano.sh/task-spec: =item.name}
    template: =item.template
- group: apps.kruise.io
  kinds: [CloneSet]
  pods: &replicated
  - let: {part: =spec}
    count: =scaled(spec.replicas || 1)
    template: [=spec.template, *claims]
- group: apps.openshift.io
  kinds: [DeploymentConfig]
  pods: *replicated

# Groups of pods that start whole. Pods name them by the marks in package manifest.
- group: scheduling.k8s.io
  kinds: [PodGroup]
  gangs:
  - name: =metadata.name
    min: =spec.schedulingPolicy.gang.minCount || 1
    topologyKey: =spec.schedulingConstraints.topology[0].key
- group: scheduling.k8s.io
  kinds: [Workload]
  gangs:
  - each: =spec.podGroups
    name: =metadata.name + "/" + item.name
    min: =item.policy.gang.minCount || 1
- group: scheduling.x-k8s.io
  kinds: [PodGroup]
  gangs: &minMember
  - name: =metadata.name
    min: =max(spec.minMember, 1)
- group: scheduling.sigs.k8s.io
  kinds: [PodGroup]
  gangs: *minMember
- group: scheduling.volcano.sh
  kinds: [PodGroup]
  doubt: >-
    =spec.networkTopology && spec.networkTopology.mode != "soft" && "networkTopology" || spec.subGroupPolicy && "subGroupPolicy"
  gangs:
  - name: =metadata.name
    min: =max(max(spec.minMember, sum(spec.minTaskMember)), 1)
- group: scheduling.run.ai
  kinds: [PodGroup]
  doubt: =spec.subGroups && "subGroups"
  gangs:
  - name: =metadata.name
    min: =spec.minMember || !spec.subGroups && 1
    topologyKey: =spec.topologyConstraint.requiredTopologyLevel
