package report

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got)
}

func written(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, write(&out))
	return out.String()
}

func list(pairs ...string) corev1.ResourceList {
	resources := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		resources[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return resources
}

func podSpec(requests corev1.ResourceList) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}}}
}

func emptyReport() *Report {
	return &Report{Plan: &binpack.Plan{Packings: []binpack.Packing{}}, Workloads: map[string]Workload{}}
}

// deploy adds a Deployment's pods to the request and returns their names.
func (r *Report) deploy(namespace, name string, replicas int, requests ...string) []string {
	var names []string
	for i := range replicas {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(name, "-", i)}, Spec: podSpec(list(requests...))}
		r.Request.Pods = append(r.Request.Pods, pod)
		names = append(names, namespace+"/"+pod.Name)
		r.Workloads[names[i]] = Workload{"Deployment", namespace, name}
	}
	return names
}

// launch adds a packing of nodes with 4 cores and 16Gi, of which 200m and 2Gi are reserved and 100m and 1Gi go to DaemonSets.
func (r *Report) launch(instanceType string, price float64, nodes ...[]string) {
	p := binpack.Packing{
		NodeSpec: binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: instanceType, Zone: "zone-a", CapacityType: "on-demand"}},
		Price:    price, Options: []binpack.InstanceTypeOption{{InstanceType: instanceType, Price: price}},
		Resources: binpack.Resources{Capacity: list(), Allocatable: list(), DaemonSets: list(), Pods: list()},
	}
	add := func(sum, more corev1.ResourceList) {
		for name, quantity := range more {
			total := sum[name]
			total.Add(quantity)
			sum[name] = total
		}
	}
	requests := map[string]corev1.ResourceList{}
	for _, pod := range r.Request.Pods {
		requests[pod.Namespace+"/"+pod.Name] = pod.Spec.Containers[0].Resources.Requests
	}
	slot := list("pods", "1")
	for _, pods := range nodes {
		p.Nodes = append(p.Nodes, binpack.Node{Pods: pods})
		add(p.Resources.Capacity, list("cpu", "4", "memory", "16Gi", "pods", "30"))
		add(p.Resources.Allocatable, list("cpu", "3800m", "memory", "14Gi", "pods", "30"))
		add(p.Resources.DaemonSets, list("cpu", "100m", "memory", "1Gi", "pods", "1"))
		for _, pod := range pods {
			add(p.Resources.Pods, requests[pod])
			add(p.Resources.Pods, slot)
		}
		r.Plan.Order = append(r.Plan.Order, pods...)
		r.Plan.Cost += price
	}
	r.Plan.Packings = append(r.Plan.Packings, p)
}

func (r *Report) addDaemonSet(name string, requests ...string) {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: name}}
	set.Spec.Template.Spec = podSpec(list(requests...))
	r.Request.DaemonSets = append(r.Request.DaemonSets, set)
}

// shop returns a report that has something in every section.
func shop() *Report {
	r := emptyReport()
	web := r.deploy("shop", "web", 7, "cpu", "1", "memory", "1Gi")
	cache := r.deploy("shop", "cache", 2, "cpu", "500m", "memory", "7Gi")
	db := r.deploy("data", "db", 1, "cpu", "1", "memory", "4Gi")
	r.addDaemonSet("logs", "cpu", "100m", "memory", "1Gi")
	r.launch("m.xlarge", 0.192, []string{web[0], web[1], web[2], cache[0]}, []string{web[3], web[4], web[5], cache[1]})
	r.launch("m-old.xlarge", 0.1, db)
	r.Plan.Existing = []binpack.Assignment{{Node: "worker-1", Pods: web[6:]}}
	r.Plan.Order = append(r.Plan.Order, web[6])
	for _, pod := range r.deploy("data", "train", 5, "cpu", "64") {
		r.Plan.Unschedulable = append(r.Plan.Unschedulable, binpack.Unschedulable{
			Pod: pod, Cause: binpack.CauseResources, Reason: "asks for 64 cpu, and the largest node offers 3700m",
			Shortfalls: []binpack.Shortfall{{Resource: "cpu", Requested: resource.MustParse("64"), Offered: resource.MustParse("3700m")}},
		})
	}
	r.Plan.Relaxed = []binpack.Relaxation{{Pod: db[0], Kind: binpack.RelaxedPreference, Rule: "preferred node affinity for disk In [ssd]"}}
	r.Plan.LowerBound, r.Plan.Prices = 0.48, "list prices of a test"
	return r
}
