package nodegroups_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/nodegroups"
)

// template returns a node of an instance type, with further labels as keys and values in turn.
func template(instanceType, cpu string, labels ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "template", Labels: map[string]string{corev1.LabelInstanceTypeStable: instanceType}}}
	for _, label := range lo.Chunk(labels, 2) {
		node.Labels[label[0]] = label[1]
	}
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("64Gi")}
	return node
}

func oneCPUPods(n int, selector map[string]string) binpack.Request {
	return binpack.Request{Pods: lo.Times(n, func(i int) *corev1.Pod {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)},
			Spec:       corev1.PodSpec{NodeSelector: selector, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
		}
	})}
}

// Small nodes alone would cost 2.20 an hour, and large ones 2.40.
func ExampleEstimate() {
	groups := []nodegroups.Group{
		{ID: "small", Template: template("m.xlarge", "3920m"), Price: 0.2, Room: 20},
		{ID: "large", Template: template("m.4xlarge", "15890m"), Price: 0.8, Room: 20},
	}
	added, plan, err := nodegroups.Estimate(context.Background(), groups, oneCPUPods(33, nil))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v for %.2f an hour\n", added, plan.Cost)
	// Output: map[large:2 small:1] for 1.80 an hour
}

func TestGroupsOfOneInstanceType(t *testing.T) {
	const zone = corev1.LabelTopologyZone
	tainted := template("m", "4", zone, "c", "team", "shop")
	tainted.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	groups := []nodegroups.Group{
		{ID: "a", Template: template("m", "4", zone, "a"), Price: 1, Room: 2},
		{ID: "a-full", Template: template("m", "4", zone, "a", "team", "bank"), Price: 1},
		{ID: "b", Template: template("m", "4", zone, "b", "team", "shop"), Price: 2, Room: 5},
		{ID: "c", Template: tainted, Price: 0.1, Room: 5},
		{ID: "unzoned", Template: template("m", "4"), Price: 3, Room: 1},
	}
	for name, tc := range map[string]struct {
		request binpack.Request
		want    map[string]int
		left    int
	}{
		"the cheapest until it is full": {oneCPUPods(12, nil), map[string]int{"a": 2, "b": 1}, 0},
		"a group's own label":           {oneCPUPods(4, map[string]string{"team": "shop"}), map[string]int{"b": 1}, 0},
		"type and zone":                 {oneCPUPods(4, map[string]string{zone: "b", corev1.LabelInstanceTypeStable: "m"}), map[string]int{"b": 1}, 0},
		"no room":                       {oneCPUPods(1, map[string]string{"team": "bank"}), map[string]int{}, 1},
		"more than all can hold":        {oneCPUPods(35, nil), map[string]int{"a": 2, "b": 5, "unzoned": 1}, 3},
	} {
		added, plan, err := nodegroups.Estimate(t.Context(), groups, tc.request)
		require.NoError(t, err, name)
		assert.Equal(t, tc.want, added, name)
		assert.Len(t, plan.Unschedulable, tc.left, name)
	}
}

func TestEstimateNamesTheGroupAtFault(t *testing.T) {
	for want, second := range map[string]*corev1.Node{
		`group "b": node: is nil`:      nil,
		"but another operating system": template("m", "4", corev1.LabelOSStable, "windows"),
	} {
		_, _, err := nodegroups.Estimate(t.Context(), []nodegroups.Group{{ID: "a", Template: template("m", "4")}, {ID: "b", Template: second}}, binpack.Request{})
		assert.ErrorContains(t, err, want)
	}
}
