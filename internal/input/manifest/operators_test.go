package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

// template returns a pod template of one container with so many millicores.
func template(milliCPU int) string {
	return fmt.Sprintf("{spec: {containers: [{name: app, resources: {requests: {cpu: %dm}}}]}}", milliCPU)
}

func custom(apiVersion, kind, spec string) string {
	return doc(apiVersion, kind, "name: x", "spec: {"+spec+"}")
}

// census lists runs of equal pending pods, as "2 x-worker 500m 1Gi".
func census(c *Cluster) (runs []string) {
	var last string
	n := 0
	for _, pod := range pending(c) {
		requests := constraints.PodRequests(pod)
		what := fmt.Sprintf("%s %dm %dMi", pod.Name[:strings.LastIndex(pod.Name, "-")], requests.Cpu().MilliValue(), requests.Memory().Value()>>20)
		if what != last {
			runs, last, n = append(runs, ""), what, 0
		}
		n++
		runs[len(runs)-1] = fmt.Sprint(n, " ", strings.TrimSuffix(what, " 0Mi"))
	}
	return runs
}

func TestOperatorsKinds(t *testing.T) {
	const resources = "resources: {requests: {cpu: 2, memory: 4Gi}}"
	ray := fmt.Sprintf(`enableInTreeAutoscaling: true, headGroupSpec: {template: %s}, workerGroupSpecs: [
		{groupName: a, replicas: 1, minReplicas: 2, maxReplicas: 5, numOfHosts: 2, template: %s}, {groupName: idle, template: %[2]s}]`,
		template(100), template(200))
	scaledObject := func(metadata, spec string) string {
		return doc("keda.sh/v1alpha1", "ScaledObject", "name: s, "+metadata, "spec: {minReplicaCount: 3, maxReplicaCount: 7, "+spec+"}")
	}
	for name, tc := range map[string]struct{ input, want, peak string }{
		"Rollout": {custom("argoproj.io/v1alpha1", "Rollout", "replicas: 4, template: "+template(500)), "4 x 500m", ""},
		"Rollout that replaces a Deployment": {
			deployment("old", 2) + custom("argoproj.io/v1alpha1", "Rollout", "replicas: 3, workloadRef: {kind: Deployment, name: old, scaleDown: onsuccess}"),
			"3 x 100m", "",
		},
		"Rollout beside its Deployment": {
			deployment("old", 2) + custom("argoproj.io/v1alpha1", "Rollout", "workloadRef: {kind: Deployment, name: old}"), "2 old 100m, 1 x 100m", "",
		},
		"autoscaled Rollout": {
			custom("argoproj.io/v1alpha1", "Rollout", "template: "+template(500)) +
				custom("autoscaling/v2", "HorizontalPodAutoscaler", "scaleTargetRef: {kind: Rollout, name: x}, minReplicas: 2, maxReplicas: 9"),
			"2 x 500m", "9 x 500m",
		},
		"ScaledObject": {deployment("web", 0) + scaledObject("", "scaleTargetRef: {name: web}"), "3 web 100m", "7 web 100m"},
		"paused ScaledObject": {
			deployment("web", 5) + scaledObject(`annotations: {autoscaling.keda.sh/paused-replicas: "1"}`, "scaleTargetRef: {name: web}"), "1 web 100m", "",
		},
		"ScaledJob": {
			custom("keda.sh/v1alpha1", "ScaledJob", "maxReplicaCount: 4, jobTargetRef: {parallelism: 2, template: "+template(300)+"}"),
			"2 x 300m", "8 x 300m",
		},
		"Knative": {
			custom("serving.knative.dev/v1", "Service", `template: {spec: {containerConcurrency: 5, containers: [{resources: {requests: {cpu: 1}}}]},
				metadata: {annotations: {autoscaling.knative.dev/minScale: "2", autoscaling.knative.dev/max-scale: "6"}}}`),
			"2 x 1025m", "6 x 1025m",
		},
		"RayCluster": {custom("ray.io/v1", "RayCluster", ray), "1 x-head 600m 512Mi, 4 x-a 200m", "1 x-head 600m 512Mi, 10 x-a 200m"},
		"RayService": {
			custom("ray.io/v1", "RayService", "rayClusterConfig: {autoscalerOptions: {resources: {limits: {cpu: 1}}}, "+ray+"}"),
			"1 x-head 1100m, 4 x-a 200m", "1 x-head 1100m, 10 x-a 200m",
		},
		"RayJob on a running cluster": {
			deployment("web", 1) + custom("ray.io/v1", "RayJob", "clusterSelector: {a: b}, submissionMode: HTTPMode"), "1 web 100m", "",
		},
		"MPIJob": {
			custom("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs: {Launcher: {template: "+template(10)+"}, Worker: {template: "+template(20)+"}}"),
			"1 x-launcher 10m", "",
		},
		"Spark by its settings": {
			custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", `type: Java, sparkConf: {spark.kubernetes.memoryOverheadFactor: "0.5",
				spark.dynamicAllocation.enabled: "true", spark.dynamicAllocation.minExecutors: "3", spark.dynamicAllocation.maxExecutors: "9"}`),
			"1 x-driver 1000m 1536Mi, 3 x-executor 1000m 1536Mi", "1 x-driver 1000m 1536Mi, 9 x-executor 1000m 1536Mi",
		},
		"Flink by nested settings": {
			custom("flink.apache.org/v1beta1", "FlinkDeployment", `job: {parallelism: 0}, flinkConfiguration: {parallelism: {default: 8},
				jobmanager.memory: {process.size: 1g}, taskmanager: {numberOfTaskSlots: 4, memory: {process: {size: 2g}}}}`),
			"1 x-jobmanager 1000m 1024Mi, 2 x-taskmanager 4000m 2048Mi", "",
		},
		"Kafka with pools and no annotation": {
			custom("kafka.strimzi.io/v1beta2", "Kafka", "kafka: {replicas: 9, "+resources+"}") +
				doc("kafka.strimzi.io/v1beta2", "KafkaNodePool", "name: p, labels: {strimzi.io/cluster: x}", "spec: {replicas: 2}"),
			"2 p 2000m 4096Mi", "",
		},
		"RayJob": {
			custom("ray.io/v1", "RayJob", "rayClusterSpec: {headGroupSpec: {template: "+template(100)+"}}"), "1 x-head 100m, 1 x-submitter 500m 200Mi", "",
		},
		"LeaderWorkerSet": {
			custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: "+template(700)+"}"),
			"2 x-leader 700m, 4 x-worker 700m", "",
		},
		"JobSet": {
			custom("jobset.x-k8s.io/v1alpha2", "JobSet",
				"replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 5, completions: 3, template: "+template(50)+"}}}]"),
			"6 x-a 50m", "",
		},
		"TFJob": {
			custom("kubeflow.org/v1", "TFJob", "tfReplicaSpecs: {PS: {template: "+template(10)+"}, Worker: {replicas: 3, template: "+template(20)+"}}"),
			"1 x-ps 10m, 3 x-worker 20m", "",
		},
		"TrainJob": {
			custom("trainer.kubeflow.org/v1alpha1", "TrainJob", "runtimeRef: {name: x}, trainer: {numNodes: 3, resourcesPerNode: {requests: {cpu: 4}}}") +
				custom("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime",
					"template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {containers: [{name: node}]}}}}}]}}"),
			"3 x-node 4000m", "",
		},
		"Spark on the JVM": {
			custom("sparkoperator.k8s.io/v1beta2", "SparkApplication",
				"type: Scala, driver: {memory: 512m, coreRequest: 200m}, executor: {instances: 3, cores: 2, memory: 8g}"),
			"1 x-driver 200m 896Mi, 3 x-executor 2000m 9011Mi", "",
		},
		"Spark with Python": {
			custom("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", `template: {type: Python, sparkConf: {spark.executor.memory: 10g},
				driver: {memoryOverhead: "100"}, dynamicAllocation: {enabled: true, minExecutors: 2, maxExecutors: 4}}`),
			"1 x-driver 1000m 1124Mi, 2 x-executor 1000m 14336Mi", "1 x-driver 1000m 1124Mi, 4 x-executor 1000m 14336Mi",
		},
		"Flink": {
			custom("flink.apache.org/v1beta1", "FlinkDeployment", `flinkConfiguration: {taskmanager.numberOfTaskSlots: "2"}, job: {parallelism: 5},
				podTemplate: {kind: Pod, spec: {containers: [{name: flink-main-container}, {name: log, resources: {requests: {cpu: 10m}}}]}},
				jobManager: {resource: {cpu: 0.5, memory: 2048m}}, taskManager: {resource: {cpu: 2, memory: 4Gi}}`),
			"1 x-jobmanager 510m 2048Mi, 3 x-taskmanager 2010m 4096Mi", "",
		},
		"CloudNativePG": {custom("postgresql.cnpg.io/v1", "Cluster", "instances: 3, storage: {size: 1Gi}, "+resources), "3 x 2000m 4096Mi", ""},
		"Kafka with ZooKeeper": {
			custom("kafka.strimzi.io/v1beta2", "Kafka", "kafka: {replicas: 3, "+resources+"}, zookeeper: {replicas: 5, "+resources+
				"}, entityOperator: {topicOperator: {}, userOperator: {"+resources+"}}"),
			"3 x-kafka 2000m 4096Mi, 5 x-zookeeper 2000m 4096Mi, 1 x-entity-operator 2000m 4096Mi", "",
		},
		"Kafka with node pools": {
			doc("kafka.strimzi.io/v1beta2", "Kafka", "name: x, annotations: {strimzi.io/node-pools: enabled}", "spec: {kafka: {replicas: 9, "+resources+"}}") +
				doc("kafka.strimzi.io/v1beta2", "KafkaNodePool", "name: p, labels: {strimzi.io/cluster: x}", "spec: {replicas: 2}"),
			"2 p 2000m 4096Mi", "",
		},
		"Elasticsearch": {
			custom("elasticsearch.k8s.elastic.co/v1", "Elasticsearch",
				"nodeSets: [{name: a, count: 3}, {name: b, count: 2, podTemplate: {spec: {containers: [{name: elasticsearch, "+resources+"}]}}}]"),
			"3 x-a 0m 2048Mi, 2 x-b 2000m 4096Mi", "",
		},
		"Logstash": {custom("logstash.k8s.elastic.co/v1alpha1", "Logstash", "count: 2"), "2 x 1000m 2048Mi", ""},
		"Kibana":   {custom("kibana.k8s.elastic.co/v1", "Kibana", "count: 2"), "2 x 0m 2048Mi", ""},
		"RayJob with a sidecar": {
			custom("ray.io/v1", "RayJob", "submissionMode: SidecarMode, rayClusterSpec: {headGroupSpec: {template: "+template(100)+"}}"),
			"1 x-head 600m 200Mi", "",
		},
		"Knative with a share for its queue": {
			custom("serving.knative.dev/v1", "Service", `template: {spec: {containers: [{resources: {requests: {cpu: 300m, memory: 4Gi}}}]},
				metadata: {annotations: {queue.sidecar.serving.knative.dev/resource-percentage: "20"}}}`),
			"1 x 360m 4296Mi", "",
		},
		"Prometheus": {
			custom("monitoring.coreos.com/v1", "Prometheus", "replicas: 2, shards: 3, "+resources+
				", thanos: {resources: {requests: {cpu: 100m}}}, containers: [{name: config-reloader, resources: {requests: {cpu: 1m}}}]"),
			"6 x 2101m 4146Mi", "",
		},
		"Alertmanager": {custom("monitoring.coreos.com/v1", "Alertmanager", "replicas: 3"), "3 x 10m 250Mi", ""},
		"Volcano":      {custom("batch.volcano.sh/v1alpha1", "Job", "tasks: [{name: a, replicas: 2, template: "+template(5)+"}]"), "2 x-a 5m", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := read(t, tc.input)
			assert.Equal(t, tc.want, strings.Join(census(c), ", "))
			assert.Empty(t, c.Warnings)
			if tc.peak == "" {
				tc.peak = tc.want
			}
			assert.Equal(t, tc.peak, strings.Join(census(readWith(t, Options{HPAMax: true}, tc.input)), ", "))
		})
	}
}

func TestOperatorsPodsKeepTheirRules(t *testing.T) {
	c := read(t, custom("postgresql.cnpg.io/v1", "Cluster", `storage: {storageClass: fast}, walStorage: {size: 1Gi},
		affinity: {podAntiAffinityType: required, topologyKey: topology.kubernetes.io/zone, nodeSelector: {db: "true"}}`))
	pod := c.Request.Pods[0]
	assert.Equal(t, map[string]string{"db": "true"}, pod.Spec.NodeSelector)
	apart := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	require.Len(t, apart, 1)
	assert.Equal(t, "topology.kubernetes.io/zone", apart[0].TopologyKey)
	assert.Equal(t, pod.Labels, apart[0].LabelSelector.MatchLabels)
	require.Len(t, pod.Spec.Volumes, 2)
	assert.Equal(t, "fast", *pod.Spec.Volumes[1].Ephemeral.VolumeClaimTemplate.Spec.StorageClassName)
	assert.Equal(t, Workload{"Cluster", "default", "x"}, c.Workloads["default/x-0"])
}

func TestSparkSettingsPlacePods(t *testing.T) {
	c := read(t, custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", `sparkConf: {
		spark.kubernetes.node.selector.example.com/team: ml, spark.kubernetes.executor.node.selector.disk: ssd,
		spark.kubernetes.executor.label.tier: batch, spark.executor.resource.gpu.amount: "2", spark.executor.resource.gpu.vendor: nvidia.com}`))
	require.Len(t, c.Request.Pods, 2)
	driver, executor := c.Request.Pods[0], c.Request.Pods[1]
	assert.Equal(t, map[string]string{"example.com/team": "ml"}, driver.Spec.NodeSelector)
	assert.Equal(t, map[string]string{"example.com/team": "ml", "disk": "ssd"}, executor.Spec.NodeSelector)
	assert.Equal(t, "batch", executor.Labels["tier"])
	assert.Len(t, constraints.PodRequests(driver), 2)
	assert.EqualValues(t, 2, new(constraints.PodRequests(executor)["nvidia.com/gpu"]).Value())
}

func TestOperatorsClaimTemplatesBecomeVolumes(t *testing.T) {
	const claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast}}]"
	c := read(t, custom("apps.kruise.io/v1alpha1", "CloneSet", claims+", template: "+template(1)),
		custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, "+claims+", workerTemplate: "+template(1)+"}"))
	require.Len(t, c.Request.Pods, 3)
	for _, pod := range c.Request.Pods {
		require.Len(t, pod.Spec.Volumes, 1, pod.Name)
		assert.Equal(t, "fast", *pod.Spec.Volumes[0].Ephemeral.VolumeClaimTemplate.Spec.StorageClassName)
	}
}

func TestOperatorsPodsCountOnceInADump(t *testing.T) {
	running := func(name, metadata string) string {
		return pod("name: "+name+", uid: "+name+", "+metadata, "nodeName: n1")
	}
	prometheus := custom("monitoring.coreos.com/v1", "Prometheus", "replicas: 3")
	const prometheusLabels = "labels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: x}, "
	ray := "headGroupSpec: {template: " + template(100) + "}, workerGroupSpecs: [{groupName: a, replicas: 2, template: " + template(200) + "}]"
	for name, tc := range map[string]struct{ input, want string }{
		"its StatefulSet makes them": {
			prometheus + workload("apps/v1", "StatefulSet", "name: set, "+ownedBy("Prometheus", "x"), "replicas: 3"), "3 set 100m",
		},
		"its StatefulSet is absent": {prometheus + running("set-0", prometheusLabels+ownedBy("StatefulSet", "set")), "2 x 100m"},
		"its ReplicaSet is absent": {
			custom("argoproj.io/v1alpha1", "Rollout", "replicas: 2, template: "+template(500)) +
				running("p", "labels: {rollouts-pod-template-hash: h}, "+ownedBy("ReplicaSet", "x-h")), "1 x 500m",
		},
		"each role lacks its own": {
			custom("ray.io/v1", "RayCluster", ray) + running("w", "labels: {ray.io/node-type: worker, ray.io/group: a}, "+ownedBy("RayCluster", "x")),
			"1 x-head 100m, 1 x-a 200m",
		},
		"another operator's object makes them": {
			custom("ray.io/v1", "RayService", "rayClusterConfig: {"+ray+"}") +
				doc("ray.io/v1", "RayCluster", "name: c, "+ownedBy("RayService", "x"), "spec: {"+ray+"}"),
			"1 c-head 100m, 2 c-a 200m",
		},
		"it has finished": {
			doc("kubeflow.org/v1", "PyTorchJob", "name: x", "spec: {pytorchReplicaSpecs: {Master: {template: "+template(1)+
				`}}}, status: {conditions: [{type: Succeeded, status: "True"}]}`), "",
		},
	} {
		assert.Equal(t, tc.want, strings.Join(census(read(t, node("n1"), tc.input)), ", "), name)
	}
}

func TestOperatorsObjectsThatAreNotUnderstood(t *testing.T) {
	c := read(t, deployment("web", 1), custom("argoproj.io/v1alpha1", "Rollout", "workloadRef: {kind: Deployment, name: absent}"),
		custom("flink.apache.org/v1beta1", "FlinkDeployment", "jobManager: {resource: {cpu: 1}}"),
		custom("apps.kruise.io/v1alpha1", "CloneSet", "template: {spec: {nodeSelecter: {a: b}, "+podSpec+"}}"),
		custom("example.com/v1", "Service", ""))
	assert.Equal(t, []Unread{{"Rollout", "argoproj.io/v1alpha1", 1}, {"Service", "example.com/v1", 1}}, c.Unread)
	assert.Equal(t, []string{"Rollout default/x"}, warned(c)["missingTemplate"])
	assert.Equal(t, []string{"FlinkDeployment default/x (the task managers of a session cluster)"}, warned(c)["notModelled"])
	assert.Contains(t, warned(c)["unknownField"][0], "spec.nodeSelecter in CloneSet default/x")

	for input, want := range map[string]string{
		custom("argoproj.io/v1alpha1", "Rollout", "replicas: many"):                              `spec.replicas || 1: must be a number, not "many"`,
		custom("argoproj.io/v1alpha1", "Rollout", "replicas: -2"):                                "spec.replicas || 1: -2 is not a whole number",
		custom("postgresql.cnpg.io/v1", "Cluster", "instances: 2000000"):                         "limit of 1000000 pods",
		custom("ray.io/v1", "RayCluster", "workerGroupSpecs: 3"):                                 "ray.workerGroupSpecs: must be a list or a mapping",
		custom("postgresql.cnpg.io/v1", "Cluster", "affinity: none"):                             "spec.affinity: must be a mapping",
		custom("postgresql.cnpg.io/v1", "Cluster", "resources: {requests: {cpu: lots}}"):         `requests.cpu: "lots" is not a quantity`,
		custom("postgresql.cnpg.io/v1", "Cluster", `resources: {limits: {cpu: "1e-999999999"}}`): "is out of range",
		custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "driver: {memory: 2 gigs}"):   `"2 gigs" is not a size`,
	} {
		_, err := tryRead(Options{}, input)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "standard input:2: ")
	}
}

func TestUsersOwnKinds(t *testing.T) {
	withKinds := func(table string) Options {
		path := filepath.Join(t.TempDir(), "kinds.yaml")
		require.NoError(t, os.WriteFile(path, []byte(table), 0o600))
		return Options{KindFiles: []string{path}}
	}
	manual, err := os.ReadFile("../../../docs/kinds.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	c := readWith(t, withKinds(example), custom("example.com/v1", "Backup", ""),
		custom("example.com/v1", "Farm", "manager: "+template(10)+", barns: [{name: hens, size: 3, cpu: 2}]"))
	assert.Equal(t, []string{"1 x-manager 10m", "3 x-hens 2000m"}, census(c))
	assert.Empty(t, c.Warnings)

	for table, want := range map[string]string{
		"[]\n---\n- {kinds: [B]}": "needs a group and kinds",
		"group: a":                "must be a list of rows",
		"- {kinds: [A]}":          "row 1: needs a group and kinds",
		"- {group: a, kinds: [A], pods: [{cuont: 1}]}":          `row 1: json: unknown field "cuont"`,
		"- {group: a, kinds: [A], pods: [{count: =sepc.size}]}": "sepc is not a name here",
		"- {group: a, kinds: [A], if: =size(spec)}":             "size is not a function",
		"- {group: a, kinds: [A], if: =spec +}":                 "expected operand",
	} {
		_, err := tryRead(withKinds(table))
		assert.ErrorContains(t, err, "kinds.yaml: ")
		assert.ErrorContains(t, err, want)
	}

	doubling := func(formula string) string {
		return "{let: {a: x}, b: " + strings.Repeat("{let: {a: "+formula+"}, b: ", 60) + "=a" + strings.Repeat("}", 61)
	}
	for _, growth := range []string{
		"{each: =spec.list, a: {each: =spec.list, a: {each: =spec.list, a: x}}}",
		doubling("=a + a"), doubling("[=a, =a]"), doubling("{x: =a, z: =a}"),
	} {
		_, err := tryRead(withKinds("- {group: example.com, kinds: [Farm], pods: [{template: "+growth+"}]}"),
			custom("example.com/v1", "Farm", "list: ["+strings.Repeat("1, ", 2000)+"]"))
		assert.ErrorContains(t, err, "Farm default/x: its row in the table of kinds makes more than the limit", growth)
	}
}

func TestOperatorsPodsHaveTheirPortsVolumesAndPreferences(t *testing.T) {
	only := func(input string) *corev1.PodSpec { return &pending(read(t, input))[0].Spec }
	prometheus := only(custom("monitoring.coreos.com/v1", "Prometheus", "hostNetwork: true"))
	assert.True(t, prometheus.HostNetwork)
	assert.Equal(t, []corev1.ContainerPort{{ContainerPort: 9090}}, prometheus.Containers[0].Ports)
	assert.Len(t, only(custom("postgresql.cnpg.io/v1", "Cluster", "storage: {size: 1Gi}, tablespaces: [{name: a}, {name: b}]")).Volumes, 3)
	knative := only(custom("serving.knative.dev/v1", "Service", "template: {spec: {containers: [{}]}}"))
	assert.Len(t, knative.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1)
}

func TestKindsThatMakeNoPodsAreNotUnread(t *testing.T) {
	autoscaler := func(mode string) string {
		return custom("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "updatePolicy: {updateMode: "+mode+"}")
	}
	for _, input := range []string{
		autoscaler(`"Off"`), autoscaler("Off"), custom("example.com/v1", "RetryPolicy", ""),
		custom("constraints.gatekeeper.sh/v1beta1", "K8sRequiredLabels", ""), custom("troubleshoot.sh/v1beta2", "SupportBundle", ""),
		"kind: APIResourceList\n",
	} {
		assert.Empty(t, read(t, input, deployment("web", 1)).Warnings, input)
	}
	resizing := read(t, autoscaler("Recreate"), deployment("web", 1))
	assert.Empty(t, resizing.Unread)
	assert.Contains(t, warned(resizing), "notModelled")
	assert.Len(t, read(t, custom("nvidia.com/v1", "ClusterPolicy", "")).Unread, 1)
}
