package scheduler

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/integrations/controlplane"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

const deviceRequests = 100

// withDevices turns on what Kubernetes 1.34 has in alpha, and lets the scheduler take back an allocation on a failed node.
func withDevices(options *controlplane.Options) {
	options.SchedulerConfig = strings.Replace(options.SchedulerConfig, `{name: "*"}`, "{name: DefaultPreemption}", 1)
	options.FeatureGates = "DRAExtendedResource=true,DRADeviceTaints=true"
	options.RuntimeConfig = "resource.k8s.io/v1alpha3=true"
}

func TestSchedulerAllocatesDevices(t *testing.T) {
	t.Parallel()
	s := newStage(t, withDevices)
	label := `{"metadata": {"labels": {"` + resourcev1.DRAAdminNamespaceLabelKey + `": "true"}}}`
	s.needNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}})
	_, err := s.client.CoreV1().Namespaces().Patch(t.Context(), metav1.NamespaceDefault, types.MergePatchType, []byte(label), metav1.PatchOptions{})
	require.NoError(t, err)
	used := map[scenario.Feature]int{}
	pods, claims, wanted := 0, 0, deviceRequests
	if *requests != usualRequests {
		wanted = *requests
	}
	for seed, played := *firstSeed, 0; played < wanted; seed++ {
		in := scenario.GenerateWithDevices(seed, 10, scenario.BoundVolumes, scenario.UnboundClaims, scenario.EphemeralVolumes, scenario.SharedClaims)
		plan := pack(t, in)
		if len(plan.Devices) == 0 || meetsAlphaFault(in, plan) {
			continue
		}
		require.NoError(t, s.play(in, plan, patience), "-seed %d -seeds 1\n%s", seed, in)
		claims += s.checkAllocations(in, plan)
		s.clear()
		s.clearDevices()

		played, pods = played+1, pods+len(plan.Order)
		for _, name := range append([]string{""}, plan.Order...) {
			for _, feature := range in.Uses[name] {
				used[feature]++
			}
		}
	}
	t.Logf("bound %d pods of %d requests, and found %d of their claims allocated", pods, wanted, claims)
	for _, feature := range scenario.DeviceFeatures {
		assert.True(t, used[feature] > 0 || wanted < deviceRequests, "no bound pod or its cluster had %s", feature)
	}

	t.Run("one pod too many is refused", func(t *testing.T) {
		in, plan := overbooked(t)
		assert.ErrorContains(t, s.play(in, plan, time.Second), "cannot allocate all claims")
	})
}

// meetsAlphaFault reports whether a pod with a claim asks a device plugin for a resource that a class also stands in for.
// Kubernetes 1.34 then takes devices of the class as well. Later releases do not, and nor does a plan.
func meetsAlphaFault(in *scenario.Scenario, plan *binpack.Plan) bool {
	backed := corev1.ResourceName(lo.FromPtr(in.DeviceClasses[0].Spec.ExtendedResourceName))
	return slices.ContainsFunc(plan.Existing, func(a binpack.Assignment) bool {
		runsPlugin := func(node *corev1.Node) bool { return node.Name == a.Node && lo.HasKey(node.Status.Allocatable, backed) }
		return slices.ContainsFunc(in.Nodes, runsPlugin) && slices.ContainsFunc(in.Pods, func(pod *corev1.Pod) bool {
			return slices.Contains(a.Pods, pod.Namespace+"/"+pod.Name) &&
				len(pod.Spec.ResourceClaims) > 0 && lo.HasKey(constraints.PodRequests(pod), backed)
		})
	})
}

// overbooked returns a plan in which a pod that takes all of a node's GPUs has a twin beside it.
func overbooked(t *testing.T) (*scenario.Scenario, *binpack.Plan) {
	in := scenario.GenerateWithDevices(1, 1, slices.Concat(scenario.Features(), scenario.DeviceFeatures[1:])...)
	in.Pods = slices.DeleteFunc(in.Pods, func(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) == 0 })
	in.Pods[0].Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	spec := &in.ResourceClaimTemplates[0].Spec.Spec.Devices
	spec.Requests = spec.Requests[:1]
	spec.Requests[0].Exactly.AllocationMode, spec.Requests[0].Exactly.Count = resourcev1.DeviceAllocationModeAll, 0
	plan := pack(t, in)
	require.Equal(t, 1, plan.PodCount())

	twin, node := in.Pods[0].DeepCopy(), &plan.Packings[0].Nodes[0]
	twin.Name = "twin"
	in.Pods, node.Pods, plan.Order = append(in.Pods, twin), append(node.Pods, "default/twin"), append(plan.Order, "default/twin")
	return in, plan
}

// setDevices creates the device objects, with the slices of nodes that were not up yet, and returns the nodes as their drivers leave them.
func (s *stage) setDevices(in *scenario.Scenario, nodes []*corev1.Node) []*corev1.Node {
	if len(in.DeviceClasses) == 0 {
		return nodes
	}
	api := s.client.ResourceV1()
	createAll(s, api.DeviceClasses().Create, in.DeviceClasses...)
	createAll(s, api.ResourceSlices().Create, in.ResourceSlices...)
	for i, node := range nodes {
		launching := slices.ContainsFunc(in.Launching, func(launch binpack.Launch) bool { return launch.Name == node.Name })
		if !launching && slices.ContainsFunc(in.Nodes, func(given *corev1.Node) bool { return reflect.DeepEqual(given, node) }) {
			continue
		}
		started, published := scenario.StartDrivers(in.Catalog, in.Request, node)
		nodes[i] = started
		createAll(s, api.ResourceSlices().Create, published...)
	}
	for _, claim := range in.ResourceClaims {
		created := createAll(s, api.ResourceClaims(claim.Namespace).Create, claim)
		if created.Status = claim.Status; claim.Status.Allocation != nil {
			_, err := api.ResourceClaims(claim.Namespace).UpdateStatus(s.t.Context(), created, metav1.UpdateOptions{})
			require.NoError(s.t, err)
		}
	}
	s.templates = append([]*resourcev1.ResourceClaimTemplate{}, in.ResourceClaimTemplates...)
	return nodes
}

// markDevices gives the marker a class, a slice and a claim, so that the scheduler has caught up with those kinds too.
func (s *stage) markDevices(marker *corev1.Pod) {
	if s.templates == nil {
		return
	}
	api, meta := s.client.ResourceV1(), metav1.ObjectMeta{Name: marker.Name}
	createAll(s, api.DeviceClasses().Create, &resourcev1.DeviceClass{ObjectMeta: meta})
	createAll(s, api.ResourceSlices().Create, &resourcev1.ResourceSlice{ObjectMeta: meta, Spec: resourcev1.ResourceSliceSpec{
		Driver: "marker.example.com", NodeName: &marker.Name, Pool: resourcev1.ResourcePool{Name: marker.Name, ResourceSliceCount: 1},
		Devices: []resourcev1.Device{{Name: marker.Name}},
	}})
	claim := &resourcev1.ResourceClaim{ObjectMeta: meta}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: marker.Name, Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: marker.Name}}}
	createAll(s, api.ResourceClaims(marker.Namespace).Create, claim)
	marker.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: marker.Name, ResourceClaimName: &marker.Name}}
}

func isNamed(entry corev1.PodResourceClaim) bool { return entry.ResourceClaimName != nil }

// createDeviceClaims stands in for the controller that makes claims from templates.
func (s *stage) createDeviceClaims(pod *corev1.Pod) {
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimTemplateName == nil {
			continue
		}
		i := slices.IndexFunc(s.templates, func(t *resourcev1.ResourceClaimTemplate) bool { return t.Name == *entry.ResourceClaimTemplateName })
		claim := createAll(s, s.client.ResourceV1().ResourceClaims(pod.Namespace).Create, &resourcev1.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name:            pod.Name + "-" + entry.Name,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			},
			Spec: s.templates[i].Spec.Spec,
		})
		patch := `{"status": {"resourceClaimStatuses": [{"name": "` + entry.Name + `", "resourceClaimName": "` + claim.Name + `"}]}}`
		_, err := s.client.CoreV1().Pods(pod.Namespace).Patch(s.t.Context(), pod.Name,
			types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		require.NoError(s.t, err)
	}
}

// checkAllocations sees that each claim of a placed pod has devices of its node and is reserved for it. It returns their number.
func (s *stage) checkAllocations(in *scenario.Scenario, plan *binpack.Plan) (checked int) {
	ctx, all := s.t.Context(), metav1.ListOptions{}
	pods, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, all)
	require.NoError(s.t, err)
	claims, err := s.client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List(ctx, all)
	require.NoError(s.t, err)
	nodes, err := s.client.CoreV1().Nodes().List(ctx, all)
	require.NoError(s.t, err)
	for _, pod := range pods.Items {
		if !slices.Contains(plan.Order, pod.Namespace+"/"+pod.Name) {
			continue
		}
		var names []string
		for _, entry := range pod.Spec.ResourceClaims {
			if isNamed(entry) {
				names = append(names, *entry.ResourceClaimName)
			} else {
				names = append(names, pod.Name+"-"+entry.Name)
			}
		}
		node := nodes.Items[slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })]
		if backed := in.DeviceClasses[0].Spec.ExtendedResourceName; backed != nil {
			_, asked := constraints.PodRequests(&pod)[corev1.ResourceName(*backed)]
			if _, reported := node.Status.Allocatable[corev1.ResourceName(*backed)]; asked && !reported {
				require.NotNil(s.t, pod.Status.ExtendedResourceClaimStatus, "pod %s has no claim for its extended resource", pod.Name)
				names = append(names, pod.Status.ExtendedResourceClaimStatus.ResourceClaimName)
			}
		}
		for _, name := range names {
			i := slices.IndexFunc(claims.Items, func(c resourcev1.ResourceClaim) bool { return c.Namespace == pod.Namespace && c.Name == name })
			status := claims.Items[i].Status
			require.NotNil(s.t, status.Allocation, "claim %s is not allocated", name)
			require.NotEmpty(s.t, status.Allocation.Devices.Results, name)
			for _, result := range status.Allocation.Devices.Results {
				require.Equal(s.t, node.Name, result.Pool, "claim %s has a device of another node", name)
			}
			reserved := slices.ContainsFunc(status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID })
			require.True(s.t, reserved, "claim %s is not reserved for pod %s", name, pod.Name)
			checked++
		}
	}
	return checked
}

// clearDevices also stands in for the controller that takes the scheduler's finalizer off a claim.
func (s *stage) clearDevices() {
	api, ctx := s.client.ResourceV1(), s.t.Context()
	claims, err := api.ResourceClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, claim := range claims.Items {
		if len(claim.Finalizers) > 0 {
			_, err := api.ResourceClaims(claim.Namespace).Patch(ctx, claim.Name,
				types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			require.NoError(s.t, err)
		}
	}
	removers := []func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error{
		api.DeviceClasses().DeleteCollection, api.ResourceSlices().DeleteCollection,
	}
	for _, namespace := range s.namespaces {
		removers = append(removers, api.ResourceClaims(namespace).DeleteCollection)
	}
	for _, remove := range removers {
		require.NoError(s.t, remove(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
}
