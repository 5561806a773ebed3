package browser_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

// A builder lays out a plan by hand, so that what the page must show does not depend on the solver.
type builder struct {
	*report.Report
	sizes map[string][2]int64
}

func newBuilder() builder {
	return builder{&report.Report{Plan: &binpack.Plan{}, Workloads: map[string]report.Workload{}}, map[string][2]int64{}}
}

func resources(milliCPU, mebibytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(mebibytes<<20, resource.BinarySI),
	}
}

func (b builder) deploy(namespace, name string, replicas int, milliCPU, mebibytes int64) []string {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resources(milliCPU, mebibytes)}}}}
	names := make([]string, replicas)
	for i := range names {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(name, "-", i)}, Spec: spec}
		b.Request.Pods = append(b.Request.Pods, pod)
		names[i] = namespace + "/" + pod.Name
		b.Workloads[names[i]] = report.Workload{Kind: "Deployment", Namespace: namespace, Name: name}
		b.sizes[names[i]] = [2]int64{milliCPU, mebibytes}
	}
	return names
}

// launch adds a packing whose nodes cost 0.05 a core, and lose 100m and 512Mi each to the reserve and to DaemonSets.
func (b builder) launch(instanceType, zone string, cores, gibibytes int64, nodes ...[]string) {
	n := int64(len(nodes))
	p := binpack.Packing{Price: 0.05 * float64(cores)}
	p.Pool, p.InstanceType, p.Zone, p.CapacityType = "default", instanceType, zone, "on-demand"
	p.Options = []binpack.InstanceTypeOption{{InstanceType: instanceType}, {InstanceType: "spare.metal"}}
	var cpu, memory int64
	for _, pods := range nodes {
		p.Nodes = append(p.Nodes, binpack.Node{Pods: pods})
		for _, pod := range pods {
			cpu, memory = cpu+b.sizes[pod][0], memory+b.sizes[pod][1]
		}
	}
	p.Resources = binpack.Resources{
		Capacity: resources(n*cores*1000, n*gibibytes*1024), Allocatable: resources(n*(cores*1000-100), n*(gibibytes*1024-512)),
		DaemonSets: resources(n*100, n*512), Pods: resources(cpu, memory),
	}
	b.Plan.Packings = append(b.Plan.Packings, p)
	b.Plan.Cost += p.Price * float64(n)
	b.Plan.LowerBound = 0.99 * b.Plan.Cost
}

func shop() *report.Report {
	b := newBuilder()
	web, cache := b.deploy("shop", "web", 12, 1000, 1024), b.deploy("shop", "cache", 2, 500, 8192)
	b.launch("m.2xlarge", "zone-a", 8, 32, append(web[:4:4], cache[0]), append(web[4:10:10], cache[1]))
	b.launch("c.xlarge", "zone-b", 4, 8, append(b.deploy("data", "db", 1, 2000, 4096), web[10]))

	b.Plan.Existing = []binpack.Assignment{{Node: "worker-1", Pods: web[11:]}}
	b.Request.Nodes = []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}, Status: corev1.NodeStatus{Allocatable: resources(4000, 16384)}}}
	b.deploy("shop", "running", 1, 2000, 4096)
	b.Request.Pods[len(b.Request.Pods)-1].Spec.NodeName = "worker-1"

	for _, pod := range b.deploy("data", "train", 60, 64000, 1024) {
		b.Plan.Unschedulable = append(b.Plan.Unschedulable,
			binpack.Unschedulable{Pod: pod, Cause: binpack.CauseResources, Reason: "asks for 64 cpu, and the largest node offers 7800m"})
	}
	b.Plan.Relaxed = []binpack.Relaxation{{Pod: "data/db-0", Kind: binpack.RelaxedPreference, Rule: "preferred node affinity for disk In [ssd]"}}
	b.Plan.Prices = "list prices of a test"
	return b.Report
}

func large() *report.Report {
	const pods, workloads, perNode = 150_000, 3000, 30
	b := newBuilder()
	nodes := make([][]string, pods/perNode)
	for w := range workloads {
		for i, pod := range b.deploy(fmt.Sprint("team-", w%40), fmt.Sprint("app", w), pods/workloads, 100+int64(w%7)*100, 256+int64(w%5)*512) {
			node := (w*pods/workloads + i) % len(nodes)
			nodes[node] = append(nodes[node], pod)
		}
	}
	b.launch("m.8xlarge", "zone-a", 24, 96, nodes...)
	return b.Report
}
