package scenario

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodepack/nodepack/constraints"
)

// Dump returns the objects of a healthy cluster with no NodePools, as kubectl would list them. Its types are in the built-in catalog.
// It has node groups of several makers, and may have a control plane, Fargate and Windows nodes, a webhook, and a pod that preempts.
func Dump(seed uint64) []runtime.Object {
	d := &dump{generator: generator{random: rand.New(rand.NewPCG(seed, 1<<34))}}
	d.injects = d.chance(.5)
	for i := range d.between(1, 4) {
		d.addGroup(fmt.Sprint("g", i))
	}
	for _, special := range []map[string]string{
		{"node-role.kubernetes.io/control-plane": ""}, {"eks.amazonaws.com/compute-type": "fargate"}, {corev1.LabelOSStable: "windows"},
	} {
		if d.chance(.3) {
			node := d.addNode(dumpTypes[0], special, nil)
			d.addPod("special-"+node.Name, node, "100m").Spec.NodeSelector = special
		}
	}
	return d.objects
}

type dump struct {
	generator
	objects []runtime.Object
	injects bool
}

type dumpType struct {
	name, arch string
	cores      int
}

var dumpTypes = []dumpType{{"m5.xlarge", "amd64", 4}, {"t3.xlarge", "amd64", 4}, {"m6g.2xlarge", "arm64", 8}, {"g4dn.xlarge", "amd64", 4}}

func (d *dump) addGroup(name string) {
	key := pick(&d.generator, "eks.amazonaws.com/nodegroup", "kops.k8s.io/instancegroup", "agentpool", constraints.LabelPool, "team")
	own, machine := map[string]string{key: name, "role": name, "disktype": name}, pick(&d.generator, dumpTypes...)
	if d.chance(.25) {
		own["eks.amazonaws.com/capacityType"] = "SPOT"
	}
	var taints []corev1.Taint
	if d.chance(.4) {
		taints = []corev1.Taint{{Key: "only", Value: name, Effect: corev1.TaintEffectNoSchedule}}
	}
	for range d.between(1, 3) {
		node := d.addNode(machine, own, taints)
		if d.chance(.15) {
			node.Labels["by-hand"] = "yes"
		}
		for i := range d.between(1, 3) {
			pod := d.addPod(fmt.Sprint(name, "-app", i), node, pick(&d.generator, "100m", "500m", "900m"))
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "only", Value: name}}
			if selected := pick(&d.generator, append(slices.Sorted(maps.Keys(node.Labels)), "", "", "")...); selected != "" {
				pod.Spec.NodeSelector = map[string]string{selected: node.Labels[selected]}
			}
			if machine.name == "g4dn.xlarge" {
				pod.Spec.Containers[0].Resources.Requests["nvidia.com/gpu.shared"] = count(1)
			}
		}
		if d.chance(.15) {
			d.addPod("victim", node, "100m").DeletionTimestamp = new(ago(-time.Minute))
			urgent := d.addPod("urgent", node, "100m")
			urgent.Spec.NodeName, urgent.Spec.Priority, urgent.Status = "", new(int32(1000)), corev1.PodStatus{NominatedNodeName: node.Name}
		}
	}
}

func (d *dump) addNode(machine dumpType, labels map[string]string, taints []corev1.Taint) *corev1.Node {
	name, zone := fmt.Sprint("node-", len(d.objects)), "us-east-1"+pick(&d.generator, "a", "b", "c", "f")
	node := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Labels = lo.Assign(map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: machine.arch, corev1.LabelInstanceTypeStable: machine.name,
		corev1.LabelTopologyZone: zone, "topology.example.com/zone": zone,
	}, labels)
	node.Spec.Taints = taints
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: count(machine.cores), corev1.ResourceMemory: gibibytes(3 * machine.cores), corev1.ResourcePods: count(110),
	}
	if machine.name == "g4dn.xlarge" {
		node.Status.Allocatable["nvidia.com/gpu.shared"] = count(4)
	}
	node = stage{age: time.Hour, ready: corev1.ConditionTrue}.of(node)
	d.objects = append(d.objects, node)
	proxy := d.addPod("kube-proxy", node, "100m")
	proxy.Name, proxy.OwnerReferences[0].Kind = "kube-proxy-"+name, "Node"
	return node
}

func (d *dump) addPod(app string, node *corev1.Node, cpu string) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: fmt.Sprint(app, "-", len(d.objects)), CreationTimestamp: ago(time.Minute),
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{container("main", cpu, "256Mi")}},
	}
	if d.injects {
		pod.Spec.Containers = append(pod.Spec.Containers, container("sidecar", "100m", "64Mi"))
	}
	d.objects = append(d.objects, pod)
	return pod
}
