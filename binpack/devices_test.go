package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	gpuDriver   = "gpu.example.com"
	nicDriver   = "nic.example.com"
	gpuResource = "example.com/gpu"
)

var withCEL = binpack.WithDeviceMatcher(celmatcher.New())

func devicesOf(driver string, count int32, model string, root int64) instancetype.Device {
	return instancetype.Device{Driver: driver, Count: count, Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
		"model": {StringValue: &model}, "example.com/root": {IntValue: &root},
	}}
}

// gpuType counts its GPUs in its capacity too.
func gpuType(name string, price float64, devices ...instancetype.Device) instancetype.InstanceType {
	machine, gpus := typeOf(name, 16, price), int64(0)
	for i := range devices {
		if devices[i].Driver == gpuDriver {
			devices[i].Resource, gpus = gpuResource, gpus+int64(devices[i].Count)
		}
	}
	machine.Devices, machine.Capacity[gpuResource] = devices, *resource.NewQuantity(gpus, resource.DecimalSI)
	return machine
}

func gpuCatalog() *instancetype.Catalog {
	return catalogOf(typeOf("plain", 16, 0.5), gpuType("one", 1, devicesOf(gpuDriver, 1, "small", 0)),
		gpuType("four", 3, devicesOf(gpuDriver, 4, "small", 0)), gpuType("big", 5, devicesOf(gpuDriver, 2, "large", 0)))
}

func celOf(expression string) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
}

func modelIs(model string) []resourcev1.DeviceSelector {
	return celOf(fmt.Sprintf("device.attributes[%q].model == %q", gpuDriver, model))
}

type requestEdit = func(*resourcev1.ExactDeviceRequest)

func gpus(count int64, edits ...requestEdit) resourcev1.DeviceClaim {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: gpuDriver, Count: count}
	for _, edit := range edits {
		edit(request)
	}
	return resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}}
}

func selected(by []resourcev1.DeviceSelector) requestEdit {
	return func(r *resourcev1.ExactDeviceRequest) { r.Selectors = by }
}

func allOfThem(r *resourcev1.ExactDeviceRequest) {
	r.AllocationMode = resourcev1.DeviceAllocationModeAll
}

// A deviceCluster is a request in the making.
type deviceCluster struct{ binpack.Request }

func newDeviceCluster() *deviceCluster {
	c := &deviceCluster{}
	for _, driver := range []string{gpuDriver, nicDriver} {
		c.DeviceClasses = append(c.DeviceClasses, &resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.DeviceClassSpec{Selectors: celOf(fmt.Sprintf("device.driver == %q", driver))},
		})
	}
	return c
}

func (c *deviceCluster) backGPUs() { c.DeviceClasses[0].Spec.ExtendedResourceName = new(gpuResource) }

func (c *deviceCluster) add(app string, n int, edits ...podEdit) {
	c.Pods = append(c.Pods, podsOf(app, n, "1", edits...)...)
}

// each gives each pod a claim of its own.
func (c *deviceCluster) each(spec resourcev1.DeviceClaim) podEdit {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("template-", len(c.ResourceClaimTemplates))}}
	template.Spec.Spec.Devices, c.ResourceClaimTemplates = spec, append(c.ResourceClaimTemplates, template)
	return func(p *corev1.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: "own", ResourceClaimTemplateName: &template.Name})
	}
}

// named makes a claim, which is allocated if it is given a node and devices.
func (c *deviceCluster) named(name string, spec resourcev1.DeviceClaim, nodeAndDevices ...string) podEdit {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.ResourceClaimSpec{Devices: spec}}
	if c.ResourceClaims = append(c.ResourceClaims, claim); len(nodeAndDevices) > 0 {
		on := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: nodeAndDevices[:1]}
		claim.Status.Allocation = &resourcev1.AllocationResult{
			NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{on}}}},
		}
		for _, device := range nodeAndDevices[1:] {
			results := &claim.Status.Allocation.Devices.Results
			*results = append(*results, resourcev1.DeviceRequestAllocationResult{Driver: gpuDriver, Pool: nodeAndDevices[0], Device: device})
		}
	}
	return func(p *corev1.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimName: &name})
	}
}

// publish lists GPUs of these models, named gpu-0 and so on.
func (c *deviceCluster) publish(node string, models ...string) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("slice-", len(c.ResourceSlices))}, Spec: resourcev1.ResourceSliceSpec{
		Driver: gpuDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: 1},
	}}
	for i, model := range models {
		slice.Spec.Devices = append(slice.Spec.Devices, new(devicesOf(gpuDriver, 1, model, 0)).Published(fmt.Sprint("gpu-", i)))
	}
	c.ResourceSlices = append(c.ResourceSlices, slice)
	return slice
}

func (c *deviceCluster) rack(models ...string) *resourcev1.ResourceSlice {
	c.Nodes = append(c.Nodes, nodeOf("rack", "32"))
	return c.publish("rack", models...)
}

func TestDeviceClaimsBuyWhatTheyNeed(t *testing.T) {
	ailing := resourcev1.DeviceTaint{Key: "ailing", Effect: resourcev1.DeviceTaintEffectNoSchedule}
	firstOf := func(alternatives ...resourcev1.DeviceSubRequest) resourcev1.DeviceClaim {
		for i := range alternatives {
			alternatives[i].Name, alternatives[i].DeviceClassName = fmt.Sprint("choice-", i), gpuDriver
		}
		return resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", FirstAvailable: alternatives}}}
	}
	for name, test := range map[string]struct {
		build  func(c *deviceCluster)
		bought map[string]int
		onRack int
	}{
		"a device each": {func(c *deviceCluster) { c.add("a", 5, c.each(gpus(1))) }, map[string]int{"four": 1, "one": 1}, 0},
		"a selector":    {func(c *deviceCluster) { c.add("a", 2, c.each(gpus(1, selected(modelIs("large"))))) }, map[string]int{"big": 1}, 0},
		"a shared claim, charged once": {func(c *deviceCluster) {
			c.add("a", 6, c.named("shared", gpus(3)))
			c.add("b", 1, c.each(gpus(1)))
		}, map[string]int{"four": 1}, 0},
		"claims and requests on one stock": {func(c *deviceCluster) {
			c.add("a", 3, c.each(gpus(1)))
			c.add("b", 2, asking(gpuResource, "1"))
		}, map[string]int{"four": 1, "one": 1}, 0},
		"a request served by slices": {func(c *deviceCluster) {
			c.backGPUs()
			c.rack("small", "small", "small")
			c.add("a", 2, c.each(gpus(1)))
			c.add("b", 2, asking(gpuResource, "1"))
		}, map[string]int{"one": 1}, 3},
		"the name that every class has": {func(c *deviceCluster) {
			c.add("a", 4, asking(resourcev1.ResourceDeviceClassPrefix+gpuDriver, "1"))
		}, map[string]int{"four": 1}, 0},
		"a bound request charged once": {func(c *deviceCluster) {
			c.backGPUs()
			c.rack("small", "small")
			c.named("made", gpus(1), "rack", "gpu-1")
			c.add("old", 1, asking(gpuResource, "1"), runningOn("rack"), func(p *corev1.Pod) {
				p.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "made"}
			})
			c.add("a", 2, asking(gpuResource, "1"))
		}, map[string]int{"one": 1}, 1},
		"a device plugin's own count": {func(c *deviceCluster) {
			c.backGPUs()
			c.rack("small", "small", "small")
			c.Nodes[0].Status.Allocatable[gpuResource] = resource.MustParse("1")
			c.add("a", 2, asking(gpuResource, "1"))
		}, map[string]int{"one": 1}, 1},
		"an allocated claim": {func(c *deviceCluster) {
			c.rack("small")
			c.add("a", 2, c.named("held", gpus(1), "rack", "gpu-0"))
			c.add("b", 1, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 2},
		"a bound pod whose claim is not given": {func(c *deviceCluster) {
			c.rack("small", "small")
			c.add("old", 1, runningOn("rack"), c.named("lost", gpus(1)))
			c.ResourceClaims = nil
			c.add("a", 1, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 0},
		"all devices, of which one is taken": {func(c *deviceCluster) {
			c.rack("small", "small")
			c.named("held", gpus(1), "rack", "gpu-0")
			c.add("a", 2, c.each(gpus(0, allOfThem)))
		}, map[string]int{"one": 2}, 0},
		"a DaemonSet with admin access": {func(c *deviceCluster) {
			admin := func(r *resourcev1.ExactDeviceRequest) { r.AdminAccess = new(true) }
			c.DaemonSets = []*appsv1.DaemonSet{daemonOf("monitor", "1", c.each(gpus(0, allOfThem, admin)))}
			c.add("a", 4, c.each(gpus(1)))
		}, map[string]int{"four": 1}, 0},
		"a DaemonSet with a device": {func(c *deviceCluster) {
			c.DaemonSets = []*appsv1.DaemonSet{daemonOf("agent", "1", c.each(gpus(1)))}
			c.add("a", 6, c.each(gpus(1)))
		}, map[string]int{"four": 2}, 0},
		"the first alternative that fits": {func(c *deviceCluster) {
			c.rack("small", "small", "small")
			c.add("a", 2, c.each(firstOf(resourcev1.DeviceSubRequest{Selectors: modelIs("large")}, resourcev1.DeviceSubRequest{Count: 2})))
		}, map[string]int{"four": 1}, 1},
		"a later alternative once the first is used up": {func(c *deviceCluster) {
			c.rack("small", "large", "small")
			c.add("a", 3, c.each(firstOf(resourcev1.DeviceSubRequest{Selectors: modelIs("large")}, resourcev1.DeviceSubRequest{Selectors: modelIs("small")})))
		}, map[string]int{}, 3},
		"a device that another pod might take": {func(c *deviceCluster) {
			c.rack("large", "small")
			c.add("any", 1, c.each(gpus(1)))
			c.add("choosy", 1, c.each(gpus(1, selected(modelIs("large")))))
		}, map[string]int{"one": 1}, 1},
		"taints": {func(c *deviceCluster) {
			c.rack("small", "small", "small").Spec.Devices[0].Taints = []resourcev1.DeviceTaint{ailing}
			c.DeviceTaintRules = []binpack.DeviceTaintRule{{Pool: "rack", Device: "gpu-1", Taint: ailing}}
			c.add("a", 2, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 1},
		"a toleration": {func(c *deviceCluster) {
			c.rack("small").Spec.Devices[0].Taints = []resourcev1.DeviceTaint{ailing}
			c.add("a", 1, c.each(gpus(1, func(r *resourcev1.ExactDeviceRequest) { r.Tolerations = []resourcev1.DeviceToleration{{Key: "ailing"}} })))
		}, map[string]int{}, 1},
		"an old generation": {func(c *deviceCluster) {
			c.rack("small", "small", "small")
			c.publish("rack", "small").Spec.Pool.Generation = 2
			c.add("a", 2, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 1},
		"a pool that is not whole": {func(c *deviceCluster) {
			c.rack("small").Spec.Pool.ResourceSliceCount = 2
			c.add("a", 1, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 0},
		"a starting node whose slices are not given": {func(c *deviceCluster) {
			c.Launching = []binpack.Launch{{Name: "rack", NodeSpec: specOf("default", "four", "a")}}
			c.named("held", gpus(3), "rack", "gpu-0", "gpu-1", "gpu-2")
			c.add("a", 2, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 1},
		"a young node that has slices and no device plugin": {func(c *deviceCluster) {
			c.rack("small")
			c.Nodes[0].Labels[corev1.LabelInstanceTypeStable], c.Nodes[0].CreationTimestamp = "one", metav1.Unix(1e9, 0)
			c.add("a", 1, asking(gpuResource, "1"))
		}, map[string]int{"one": 1}, 0},
		"a claim that is left on a failed node": {func(c *deviceCluster) {
			c.rack("small")
			c.Nodes[0].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
			c.add("a", 1, c.named("held", gpus(1), "rack", "gpu-0"))
		}, map[string]int{"one": 1}, 0},
		"a node that is ready before its slices": {func(c *deviceCluster) {
			c.Nodes = append(c.Nodes, nodeOf("rack", "16"))
			c.Launching = []binpack.Launch{{Name: "rack", NodeSpec: specOf("default", "four", "a")}}
			c.add("a", 5, c.each(gpus(1)))
		}, map[string]int{"one": 1}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c := newDeviceCluster()
			test.build(c)
			plan := validPlan(t, gpuCatalog(), c.Request, withCEL)
			assert.Empty(t, plan.Unschedulable)
			assert.Equal(t, test.bought, nodesBy(plan, byType))
			assert.Equal(t, test.onRack, podsOnExisting(plan)["rack"])
		})
	}
}

func TestMatchAttributeBindsOnlyTheNodesOfItsPods(t *testing.T) {
	catalog := catalogOf(gpuType("paired", 1,
		devicesOf(gpuDriver, 3, "small", 0), devicesOf(nicDriver, 1, "", 0), devicesOf(gpuDriver, 3, "small", 1), devicesOf(nicDriver, 1, "", 1)))
	tied := func(spec resourcev1.DeviceClaim) resourcev1.DeviceClaim {
		spec.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName("example.com/root"))}}
		return spec
	}
	c := newDeviceCluster()
	c.add("pairs", 6, c.each(tied(gpus(2))))
	plan := validPlan(t, catalog, c.Request, withCEL)
	assert.Equal(t, 3, plan.NodeCount(), "each root holds one pair")
	assert.InDelta(t, 3, plan.LowerBound, 1e-6)

	c, withNIC := newDeviceCluster(), gpus(1)
	withNIC.Requests = append(withNIC.Requests, resourcev1.DeviceRequest{Name: "nic", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: nicDriver}})
	c.add("networked", 2, c.each(tied(withNIC)))
	c.add("alone", 6, c.each(gpus(1)))
	plan = validPlan(t, catalog, c.Request, withCEL)
	assert.Equal(t, 2, plan.NodeCount())
	assert.Zero(t, plan.LowerBound, "a cautious count proves nothing")
}

func TestDeviceClaimsAreRefusedByName(t *testing.T) {
	asking := func(spec resourcev1.DeviceClaim) func(*deviceCluster) {
		return func(c *deviceCluster) { c.add("a", 1, c.each(spec)) }
	}
	onRack := func(edit func(*resourcev1.ResourceSlice)) func(*deviceCluster) {
		return func(c *deviceCluster) {
			edit(c.rack("small"))
			asking(gpus(1))(c)
		}
	}
	distinct := gpus(2)
	distinct.Constraints = []resourcev1.DeviceConstraint{{DistinctAttribute: new(resourcev1.FullyQualifiedName("example.com/root"))}}
	unknownTie := gpus(1)
	unknownTie.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName("example.com/numa"))}}
	for reason, test := range map[string]struct {
		cause binpack.Cause
		build func(*deviceCluster)
	}{
		`on the nearest, four in pool "default", only 4 free device(s)`: {binpack.CauseDevices, asking(gpus(5))},
		"none of its free devices passes":                               {binpack.CauseDevices, asking(gpus(1, selected(modelIs("huge"))))},
		"no such key: driverVersion": {binpack.CauseDevices, asking(gpus(1,
			selected(celOf("device.attributes['"+gpuDriver+"'].driverVersion == ''"))))},
		"compilation failed":                     {binpack.CauseDevices, asking(gpus(1, selected(celOf("device."))))},
		`lacks the attribute "example.com/numa"`: {binpack.CauseDevices, asking(unknownTie)},
		`DeviceClass "tpu" does not exist`: {binpack.CauseDevices, asking(gpus(1,
			func(r *resourcev1.ExactDeviceRequest) { r.DeviceClassName = "tpu" }))},
		`ResourceClaimTemplate "default/template-0" does not exist`: {binpack.CauseDevices, func(c *deviceCluster) {
			asking(gpus(1))(c)
			c.ResourceClaimTemplates = nil
		}},
		`on the nearest, node "rack", the selector`: {binpack.CauseDevices, func(c *deviceCluster) {
			c.rack("small").Spec.Devices[0].Attributes = nil
			asking(gpus(1, selected(modelIs("small"))))(c)
		}},
		"more than the limit of 32": {binpack.CauseInvalidSpec, asking(gpus(33))},
		"distinctAttribute":         {binpack.CauseUnsupported, asking(distinct)},
		"capacity.requests": {binpack.CauseUnsupported, asking(gpus(1, func(r *resourcev1.ExactDeviceRequest) {
			r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse("1Gi")}}
		}))},
		"consumesCounters": {binpack.CauseUnsupported, onRack(func(s *resourcev1.ResourceSlice) {
			s.Spec.Devices[0].ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: "gpu"}}
		})},
		"allowMultipleAllocations": {binpack.CauseUnsupported, onRack(func(s *resourcev1.ResourceSlice) {
			s.Spec.Devices[0].AllowMultipleAllocations = new(true)
		})},
		"not tied to one node": {binpack.CauseUnsupported, onRack(func(s *resourcev1.ResourceSlice) { s.Spec.NodeName, s.Spec.AllNodes = nil, new(true) })},
	} {
		t.Run(reason, func(t *testing.T) {
			c := newDeviceCluster()
			test.build(c)
			c.add("bystander", 1)
			plan := validPlan(t, gpuCatalog(), c.Request, withCEL)
			require.Len(t, plan.Unschedulable, 1)
			assert.Equal(t, test.cause, plan.Unschedulable[0].Cause)
			assert.Contains(t, plan.Unschedulable[0].Reason, reason)
		})
	}
}

func TestTooManySortsOfDeviceOnANodeAreRefused(t *testing.T) {
	c := newDeviceCluster()
	var models []string
	for i := range 70 {
		models = append(models, fmt.Sprint("model-", i))
		c.add(models[i], 1, c.each(gpus(1, selected(modelIs(models[i])))))
	}
	c.rack(models...)
	plan := validPlan(t, gpuCatalog(), c.Request, withCEL)
	require.Len(t, plan.Unschedulable, 70)
	assert.Contains(t, plan.Unschedulable[0].Reason, "more than the limit of 64 ways")
}

func TestAClaimHasRoomFor256Pods(t *testing.T) {
	c := newDeviceCluster()
	c.Pods = podsOf("a", 260, "1m", c.named("shared", gpus(1)))
	catalog := gpuCatalog()
	catalog.InstanceTypes[1].Capacity[corev1.ResourcePods] = resource.MustParse("300")
	plan := validPlan(t, catalog, c.Request, withCEL)
	assert.Equal(t, 256, plan.PodCount())
	assert.Equal(t, 1, plan.NodeCount())
}

func TestDeviceClassesNeedAMatcher(t *testing.T) {
	req := newDeviceCluster().Request
	_, err := fastPacker(t, gpuCatalog()).Pack(t.Context(), req)
	require.ErrorContains(t, err, "WithDeviceMatcher")
	require.ErrorContains(t, binpack.Verify(gpuCatalog(), req, &binpack.Plan{}), "WithDeviceMatcher")
}

func TestPlansAndExplanationsCountDevices(t *testing.T) {
	c := newDeviceCluster()
	c.add("own", 1, c.each(gpus(1)))
	c.add("plain", 1, asking(gpuResource, "1"))
	c.add("sharing", 2, c.named("shared", gpus(2)))
	plan := validPlan(t, gpuCatalog(), c.Request, withCEL)
	assert.Equal(t, []binpack.DeviceUse{
		{Pod: "default/own-0", Resource: gpuResource, Count: 1},
		{Pod: "default/sharing-0", Resource: gpuResource, Count: 2, Claim: "default/shared"},
		{Pod: "default/sharing-1", Resource: gpuResource, Count: 2, Claim: "default/shared"},
	}, plan.Devices)
	require.Len(t, plan.Packings, 1)
	assert.EqualValues(t, 4, plan.Packings[0].Resources.Pods.Name(gpuResource, "").Value())

	e, err := fastPacker(t, gpuCatalog(), withCEL).Explain(t.Context(), c.Request, plan, "default/own-0")
	require.NoError(t, err)
	assert.Equal(t, plan.Devices[:1], e.Devices)
	assert.Contains(t, e.Steps, binpack.Narrowing{Rule: `1 device(s) of class "gpu.example.com"`, Offerings: 9})
}

func TestVerifyFindsPodsWithoutTheirDevices(t *testing.T) {
	for want, test := range map[string]struct {
		build  func(c *deviceCluster)
		onRack []string
	}{
		`pod "default/a-1" gets no devices`: {func(c *deviceCluster) { c.add("a", 2, c.each(gpus(2))) }, []string{"default/a-0", "default/a-1"}},
		`pod "default/b-0" gets no devices`: {func(c *deviceCluster) {
			c.backGPUs()
			c.add("a", 1, c.each(gpus(2)))
			c.add("b", 1, asking(gpuResource, "1"))
		}, []string{"default/a-0", "default/b-0"}},
		`pod "default/choosy-0" gets no devices`: {func(c *deviceCluster) {
			c.add("any", 1, c.each(gpus(1)))
			c.add("choosy", 1, c.each(gpus(1, selected(modelIs("large")))))
		}, []string{"default/any-0", "default/choosy-0"}},
		"with pods on another node": {func(c *deviceCluster) { c.add("a", 2, c.named("shared", gpus(1))) }, []string{"default/a-0"}},
		"cannot reach the devices":  {func(c *deviceCluster) { c.add("a", 1, c.named("held", gpus(1), "spare", "gpu-0")) }, []string{"default/a-0"}},
	} {
		c := newDeviceCluster()
		c.rack("large", "small")
		c.Nodes = append(c.Nodes, nodeOf("spare", "32"))
		c.publish("spare", "small")
		test.build(c)
		plan := &binpack.Plan{Existing: []binpack.Assignment{{Node: "rack", Pods: test.onRack}, {Node: "spare"}}}
		for _, pod := range c.Pods {
			name := "default/" + pod.Name
			if plan.Order = append(plan.Order, name); !slices.Contains(test.onRack, name) {
				plan.Existing[1].Pods = append(plan.Existing[1].Pods, name)
			}
		}
		require.ErrorContains(t, binpack.Verify(gpuCatalog(), c.Request, plan, withCEL), want)
	}
}
