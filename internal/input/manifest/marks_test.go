package manifest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/instancetype"
)

func TestWhatIsNotUnderstoodDrawsAWarning(t *testing.T) {
	const meshed = "name: default, labels: {istio-injection: enabled}"
	spark := func(spec string) string { return custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec) }
	flink := func(conf string) string {
		return custom("flink.apache.org/v1beta1", "FlinkDeployment", "job: {}, flinkConfiguration: {"+conf+"}")
	}
	sets := func(metadata string) string {
		return doc("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "name: x, "+metadata,
			"spec: {leaderWorkerTemplate: {workerTemplate: "+template(1)+"}}")
	}
	apartBy := func(key string) string {
		return custom("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", `nodeSets: [{name: a, count: 3, podTemplate: {spec: {affinity: {
			podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {`+key+`: x}}}]}}}}}]`)
	}
	for name, tc := range map[string]struct{ input, event, names string }{
		"no replica specs":   {custom("kubeflow.org/v1", "TFJob", "replicaSpecs: {}"), "missingTemplate", "TFJob default/x"},
		"no node sets":       {custom("elasticsearch.k8s.elastic.co/v1alpha1", "Elasticsearch", "nodes: []"), "missingTemplate", "default/x"},
		"no count":           {custom("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "nodeSets: [{name: a, replicas: 3}]"), "notModelled", "no count"},
		"a letter dropped":   {custom("argoproj.io/v1alpha1", "Rollout", "replica: 9, template: "+template(1)), "unknownField", "spec.replica in Rollout"},
		"letters swapped":    {custom("postgresql.cnpg.io/v1", "Cluster", "resoucres: {}"), "unknownField", "spec.resoucres in Cluster"},
		"the wrong case":     {spark("executor: {memoryoverhead: 2g}"), "unknownField", "memoryoverhead in Spark"},
		"no node pools":      {custom("kafka.strimzi.io/v1", "Kafka", "kafka: {}"), "notModelled", "node pools"},
		"zone awareness":     {custom("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "nodeSets: [{name: a, count: 1, zoneAwareness: {}}]"), "notModelled", "zoneAwareness"},
		"a label of its own": {apartBy("elasticsearch.k8s.elastic.co/node-master"), "notModelled", "node-master"},
		"a known label":      {apartBy("elasticsearch.k8s.elastic.co/cluster-name"), "", ""},
		"Spark's files":      {spark("sparkConf: {spark.kubernetes.executor.podTemplateFile: f}"), "notModelled", "podTemplateFile"},
		"Spark's scheduler":  {spark("batchScheduler: yunikorn"), "notModelled", "batchScheduler"},
		"Flink's autoscaler": {flink(`job.autoscaler.enabled: "true"`), "notModelled", "autoscaler"},
		"Flink's selector":   {flink("kubernetes.taskmanager.node-selector: 'a:b'"), "notModelled", "placement"},
		"subgroups":          {sets("annotations: {leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology: rack}"), "notModelled", "subgroup"},
		"groups in a queue":  {sets("labels: {kueue.x-k8s.io/queue-name: q}"), "notModelled", "Kueue"},
		"part of a GPU":      {pod(`name: p, annotations: {gpu-fraction: "0.5"}`, ""), "notModelled", "gpu-fraction"},
		"a meshed namespace": {doc("v1", "Namespace", meshed, "") + pod("name: p", ""), "notModelled", "istio-proxy"},
		"a meshed pod":       {pod("name: p, annotations: {linkerd.io/inject: enabled}", ""), "notModelled", "linkerd-proxy"},
		"out of the mesh":    {doc("v1", "Namespace", meshed, "") + pod(`name: p, labels: {sidecar.istio.io/inject: "false"}`, ""), "", ""},
		"injected already":   {doc("v1", "Namespace", meshed, "") + pod("name: p, uid: p", ""), "", ""},
	} {
		c := read(t, strings.Replace(deployment("web", 1), "name: web", "name: web, namespace: other", 1), tc.input)
		if tc.event == "" {
			assert.Empty(t, c.Warnings, name)
		} else {
			assert.Contains(t, strings.Join(warned(c)[tc.event], " "), tc.names, name)
		}
	}
}

func TestClassesWhoseNodesCostOtherwise(t *testing.T) {
	for input, want := range map[string]string{
		poolOf("p", "eks.amazonaws.com", "NodeClass"):      "its fee",
		poolOf("p", "karpenter.azure.com", "AKSNodeClass"): "another cloud's",
		poolOf("p", "karpenter.k8s.gcp", "GCENodeClass"):   "another cloud's",
	} {
		c := readWith(t, Options{Catalog: awsCatalog(t)}, input)
		assert.Contains(t, strings.Join(slices.Concat(warned(c)["notModelled"], warned(c)["otherCloud"]), " "), want)
	}
	assert.Empty(t, warned(readWith(t, Options{Catalog: awsCatalog(t)}, ec2Pool("spec: {}")))["notModelled"])
}

func TestAutoModeLaunchesOnlyItsOwnFamilies(t *testing.T) {
	selector, err := labels.Parse("node.kubernetes.io/instance-type in (a1.large, m5.large)")
	require.NoError(t, err)
	c := readWith(t, Options{Catalog: instancetype.Builtin().Select(selector)}, poolOf("p", "eks.amazonaws.com", "NodeClass"), deployment("web", 1))
	assert.Equal(t, "m5.large", packed(t, c).Packings[0].InstanceType)
}
