package manifest

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
)

func labelledNode(name, labels, spec string) string {
	return doc("v1", "Node", fmt.Sprintf("name: %s, labels: {kubernetes.io/hostname: %[1]s, node.kubernetes.io/instance-type: m5.large, %s}", name, labels),
		"spec: {"+spec+"}, status: {capacity: {cpu: 2, memory: 7Gi, pods: 29}}")
}

var builtin = sync.OnceValue(func() Options { return Options{Catalog: instancetype.Builtin()} })

func fromScratch() Options {
	options := builtin()
	options.FromScratch = true
	return options
}

func groupSizes(c *Cluster) map[string]int {
	return lo.SliceToMap(c.NodeGroups, func(g NodeGroup) (string, int) { return g.Name, g.Nodes })
}

func TestNodesOfNoPoolFormGroups(t *testing.T) {
	const tainted = "taints: [{key: gpu, effect: NoSchedule}, {key: node.kubernetes.io/unschedulable, effect: NoSchedule}]"
	docs := []string{
		labelledNode("eks1", "eks.amazonaws.com/nodegroup: default", tainted), labelledNode("eks2", "eks.amazonaws.com/nodegroup: default", tainted),
		labelledNode("gke", "cloud.google.com/gke-nodepool: main", ""), labelledNode("aks", "agentpool: user", ""),
		labelledNode("kops", "kops.k8s.io/instancegroup: nodes", ""), labelledNode("plain", "", ""),
		labelledNode("a1", "team: a, rack: r1", ""), labelledNode("a2", "team: a, rack: r2", ""), labelledNode("a3", "team: a", tainted),
		labelledNode("api", "node-role.kubernetes.io/control-plane: ''", ""), labelledNode("far", "eks.amazonaws.com/compute-type: fargate", ""),
		labelledNode("karpenter", "karpenter.sh/nodepool: general", ""),
	}
	c := readWith(t, builtin(), docs...)
	want := map[string]int{"default-2": 2, "main": 1, "user": 1, "nodes": 1, "group": 2, "group-2": 1}
	assert.Equal(t, want, groupSizes(c))
	eks, _ := lo.Find(c.Pools, func(pool constraints.Pool) bool { return pool.Name == "default-2" })
	assert.Equal(t, []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}, eks.Taints)
	assert.Contains(t, eks.Requirements, nodeclass.In(corev1.LabelInstanceTypeStable, "m5.large"))
	want["general"] = 1
	assert.Equal(t, want, groupSizes(readWith(t, fromScratch(), docs...)))
}

func TestGroupsHaveTheSizesThatFilesState(t *testing.T) {
	const sizes = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	c := readWith(t, builtin(),
		doc("eksctl.io/v1alpha5", "ClusterConfig", "name: c, region: us-east-1", `managedNodeGroups: [{name: web, minSize: 1, maxSize: 5}],
			nodeGroups: [{name: gpu, instanceType: g4dn.xlarge, desiredCapacity: 3, taints: {gpu: "yes:NoSchedule"}}]`),
		doc("cluster.x-k8s.io/v1beta1", "MachineDeployment", "name: md, annotations: {"+sizes+"min-size: '2', "+sizes+"max-size: '9'}", "spec: {}"),
		labelledNode("n1", "eks.amazonaws.com/nodegroup: web", ""),
		strings.Replace(labelledNode("m", "", ""), "labels:", "annotations: {cluster.x-k8s.io/owner-name: md-x7f}, labels:", 1))
	assert.ElementsMatch(t, []NodeGroup{
		{"web", 1, []string{"m5.large"}, 1, new(int32(5))}, {"gpu", 0, []string{"g4dn.xlarge"}, 3, new(int32(3))}, {"md", 1, []string{"m5.large"}, 2, new(int32(9))},
	}, c.NodeGroups)
	assert.Len(t, c.Pools, 3, "a ClusterConfig states all that can be bought")
	assert.Equal(t, []corev1.Taint{{Key: "gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}}, c.Pools[2].Taints)

	_, err := tryRead(builtin(), doc("eksctl.io/v1alpha5", "ClusterConfig", "name: c", "nodeGroups: [{name: a, minSize: 3, maxSize: 2}]"))
	assert.ErrorContains(t, err, "ClusterConfig c: nodeGroups[0].maxSize: 2 is below minSize, 3")
}

func TestFromScratchKeepsTheNodesThatCannotBeReplaced(t *testing.T) {
	volume := func(name, key, value string) string {
		return doc("v1", "PersistentVolume", "name: "+name,
			fmt.Sprintf("spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}", key, value))
	}
	c := readWith(t, fromScratch(),
		labelledNode("local", "", ""), labelledNode("scratch", "", ""), labelledNode("windows", "kubernetes.io/os: windows", ""),
		doc("storage.k8s.io/v1", "StorageClass", "name: lvm", "provisioner: lvm, volumeBindingMode: WaitForFirstConsumer"),
		volume("v1", corev1.LabelHostname, "local"), doc("v1", "PersistentVolumeClaim", "name: data", "spec: {volumeName: v1}"),
		pod("name: db", "nodeName: local, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"),
		volume("v2", corev1.LabelHostname, "scratch"), doc("v1", "PersistentVolumeClaim", "name: ci-v", "spec: {volumeName: v2, storageClassName: lvm}"),
		pod("name: ci", "nodeName: scratch, volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: lvm}}}}]"))
	assert.Equal(t, []string{"local", "windows"}, lo.Map(c.Staying, func(s Stay, _ int) string { return s.Node }))
	assert.Equal(t, []string{"default/db"}, c.Staying[0].Pods)
	assert.Empty(t, c.Request.Claims[0].Spec.VolumeName, "a scratch volume is made anew")
}

func TestBuiltInNodesKeepRoomForTheDaemonsOfEKS(t *testing.T) {
	reserve := func(docs ...string) string {
		overhead := readWith(t, builtin(), append(docs, deployment("web", 1))...).Catalog.InstanceTypes[0].Overhead
		return fmt.Sprint(overhead.Cpu(), " ", overhead.Pods())
	}
	assert.Equal(t, "210m 2", reserve())
	assert.Equal(t, "110m 1", reserve(workload("apps/v1", "DaemonSet", "name: kube-proxy", "")))
	assert.Equal(t, "60m 0", reserve(node("n1")), "a dump shows its own")
}

func TestANewReplicaIsLikeItsSiblings(t *testing.T) {
	sibling := doc("v1", "Pod", "name: web-abc-x, uid: u, labels: {pod-template-hash: abc}, "+ownedBy("ReplicaSet", "web-abc"),
		"spec: {nodeName: n1, nodeSelector: {zone: a}, containers: [{name: app}, {name: proxy, resources: {requests: {cpu: 1}}}]}")
	c := read(t, node("n1"), deployment("web", 2), sibling)
	requests := constraints.PodRequests(pending(c)[0])
	assert.Equal(t, "1100m", requests.Cpu().String())
	assert.Equal(t, map[string]string{"zone": "a"}, pending(c)[0].Spec.NodeSelector)
	assert.Equal(t, map[Workload]string{{"Deployment", "default", "web"}: "default/web-abc-x"}, c.Siblings)
}
