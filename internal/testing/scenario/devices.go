package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/instancetype"
)

// The features of [GenerateWithDevices].
const (
	ClaimTemplates     Feature = "claim templates"
	DeviceSelectors    Feature = "device selectors"
	SharedDevices      Feature = "shared device claims"
	AllocatedClaims    Feature = "allocated claims"
	BackedResources    Feature = "extended resources that draw on devices"
	AllDevices         Feature = "claims for all devices"
	AdminAccess        Feature = "admin access"
	Alternatives       Feature = "firstAvailable"
	MatchedAttributes  Feature = "matchAttribute"
	DeviceTaints       Feature = "device taints"
	MixedDevices       Feature = "unlike devices on a node"
	DaemonDeviceClaims Feature = "DaemonSets with device claims"
)

// DeviceFeatures lists all that [GenerateWithDevices] may add.
var DeviceFeatures = []Feature{
	ClaimTemplates, DeviceSelectors, SharedDevices, AllocatedClaims, BackedResources, AllDevices, AdminAccess,
	Alternatives, MatchedAttributes, DeviceTaints, MixedDevices, DaemonDeviceClaims,
}

// Each driver has a DeviceClass of its own name.
const (
	gpuDriver     = "gpu.example.com"
	nicDriver     = "nic.example.com"
	rootAttribute = "example.com/root"
)

var (
	matcher   = celmatcher.New()
	gpuModels = []string{"small", "large"}
)

// GenerateWithDevices returns a scenario of [Generate] in which nodes have devices, and most pods claim some.
func GenerateWithDevices(seed uint64, maxPods int, without ...Feature) *Scenario {
	g := &generator{
		Scenario: Generate(seed, maxPods, append([]Feature{GPUs}, without...)...),
		random:   rand.New(rand.NewPCG(seed, 0)),
		enabled:  map[Feature]bool{},
	}
	for _, feature := range DeviceFeatures {
		g.enabled[feature] = (feature == ClaimTemplates || g.chance(.55)) && !slices.Contains(without, feature)
	}
	g.addDeviceClasses()
	for i := range g.Catalog.InstanceTypes {
		if t := &g.Catalog.InstanceTypes[i]; i == 0 || g.chance(.7) {
			g.equip(t)
		}
	}
	var allocated []string
	for _, node := range g.Nodes {
		if g.chance(.8) {
			allocated = append(allocated, g.publishOn(node)...)
		}
		if g.chance(.15) {
			g.runPlugin(node.Name)
		}
	}
	g.addDaemonClaims()
	g.Uses[""] = append(g.Uses[""], g.used...)
	workloads := lo.GroupBy(g.Pods, func(pod *corev1.Pod) string { return strings.Split(pod.Name, "-")[0] })
	for w := range maxPods {
		name := fmt.Sprint("w", w)
		if g.used = nil; len(workloads[name]) > 0 && (w == 0 || g.chance(.85)) {
			g.claimFor(name, workloads[name], allocated)
		}
	}
	return g.Scenario
}

func selector(format string, args ...any) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(format, args...)}}}
}

func (g *generator) addDeviceClasses() {
	for _, driver := range []string{gpuDriver, nicDriver} {
		g.DeviceClasses = append(g.DeviceClasses, &resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.DeviceClassSpec{Selectors: selector("device.driver == %q", driver)},
		})
	}
	if g.chance(.7) {
		g.DeviceClasses[0].Spec.ExtendedResourceName = new(string(gpu))
	}
	for _, namespace := range g.Namespaces {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, resourcev1.DRAAdminNamespaceLabelKey, "true")
	}
}

// devices returns GPUs and network cards on one or two roots.
func (g *generator) devices() (devices []instancetype.Device) {
	model := pick(g, gpuModels...)
	for root := range g.between(1, 2) {
		if root > 0 && g.use(MixedDevices, .7) {
			model = lo.Without(gpuModels, model)[0]
		}
		add := func(driver string, count int) {
			devices = append(devices, instancetype.Device{Driver: driver, Count: int32(count),
				Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
					"model": {StringValue: new(model)}, rootAttribute: {IntValue: new(int64(root))},
				}})
		}
		if add(gpuDriver, g.between(1, 3)); g.chance(.7) {
			add(nicDriver, g.between(1, 2))
		}
	}
	return devices
}

func (g *generator) equip(t *instancetype.InstanceType) {
	if t.Devices = g.devices(); g.chance(.4) {
		return
	}
	gpus := 0
	for i := range t.Devices {
		if d := &t.Devices[i]; d.Driver == gpuDriver {
			d.Resource, gpus = gpu, gpus+int(d.Count)
		}
	}
	t.Capacity[gpu] = count(gpus)
}

// runPlugin has a node report the extended resource itself.
func (g *generator) runPlugin(name string) {
	for _, node := range slices.Concat(g.Nodes, g.Settled) {
		if node.Name == name {
			node.Status.Capacity[gpu], node.Status.Allocatable[gpu] = count(2), count(2)
		}
	}
}

// slicesOf returns a pool of one slice for each driver.
func slicesOf(node string, devices []instancetype.Device) (all []*resourcev1.ResourceSlice) {
	for _, driver := range lo.Uniq(lo.Map(devices, func(d instancetype.Device, _ int) string { return d.Driver })) {
		slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node + "." + driver}, Spec: resourcev1.ResourceSliceSpec{
			Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, Generation: 2, ResourceSliceCount: 1},
		}}
		for _, d := range devices {
			for n := int32(0); d.Driver == driver && n < d.Count; n++ {
				slice.Spec.Devices = append(slice.Spec.Devices, d.Published(fmt.Sprint("device-", len(slice.Spec.Devices))))
			}
		}
		all = append(all, slice)
	}
	return all
}

// publishOn gives a node slices, and allocates some of its GPUs. It returns the claims that pending pods may join.
func (g *generator) publishOn(node *corev1.Node) (joinable []string) {
	published := slicesOf(node.Name, g.devices())
	g.ResourceSlices = append(g.ResourceSlices, published...)
	if g.chance(.2) {
		stale := slicesOf(node.Name, g.devices())[0]
		stale.Name, stale.Spec.Pool.Generation = "old."+stale.Name, 1
		g.ResourceSlices = append(g.ResourceSlices, stale)
	}
	for i := range published[0].Spec.Devices {
		device := &published[0].Spec.Devices[i]
		if g.use(DeviceTaints, .2) {
			device.Taints = []resourcev1.DeviceTaint{{Key: "example.com/ailing", Effect: resourcev1.DeviceTaintEffectNoSchedule}}
		}
		if !g.chance(.25) {
			continue
		}
		claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: node.Name + "-" + device.Name}}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{exactly("gpu", gpuDriver, 1)}
		claim.Status.Allocation = &resourcev1.AllocationResult{
			Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{
				{Request: "gpu", Driver: gpuDriver, Pool: node.Name, Device: device.Name},
			}},
			NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
			}}}},
		}
		if g.ResourceClaims = append(g.ResourceClaims, claim); !node.Spec.Unschedulable && node.DeletionTimestamp == nil {
			joinable = append(joinable, claim.Name)
		}
	}
	return joinable
}

func exactly(name, class string, count int) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Name: name, Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(count),
	}}
}

func (g *generator) template(namespace, name string, spec resourcev1.DeviceClaim) corev1.PodResourceClaim {
	g.ResourceClaimTemplates = append(g.ResourceClaimTemplates, &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: spec}},
	})
	return corev1.PodResourceClaim{Name: "own", ResourceClaimTemplateName: &name}
}

func (g *generator) addDaemonClaims() {
	if len(g.DaemonSets) == 0 || !g.use(DaemonDeviceClaims, 1) {
		return
	}
	set, request := g.DaemonSets[0], exactly("nic", nicDriver, 1)
	if g.use(AdminAccess, .5) {
		request.Exactly = &resourcev1.ExactDeviceRequest{
			DeviceClassName: gpuDriver, AllocationMode: resourcev1.DeviceAllocationModeAll, AdminAccess: new(true),
		}
	}
	claim := g.template(set.Namespace, set.Name, resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}})
	set.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{claim}
}

func (g *generator) modelSelector() []resourcev1.DeviceSelector {
	return selector("device.attributes[%q].model == %q", gpuDriver, pick(g, gpuModels...))
}

func (g *generator) claimSpec() resourcev1.DeviceClaim {
	gpus := exactly("gpu", gpuDriver, pick(g, 1, 1, 1, 2, 2, 3))
	if g.use(Alternatives, .3) {
		gpus.Exactly = nil
		for i := range g.between(2, 3) {
			gpus.FirstAvailable = append(gpus.FirstAvailable, resourcev1.DeviceSubRequest{
				Name: fmt.Sprint("choice", i), DeviceClassName: gpuDriver, Count: int64(pick(g, 1, 1, 2)), Selectors: g.modelSelector(),
			})
		}
	} else {
		if g.use(DeviceSelectors, .5) {
			gpus.Exactly.Selectors = g.modelSelector()
		}
		if g.use(DeviceTaints, .4) {
			gpus.Exactly.Tolerations = []resourcev1.DeviceToleration{{Operator: resourcev1.DeviceTolerationOpExists}}
		}
		if g.use(AllDevices, .2) {
			gpus.Exactly.AllocationMode, gpus.Exactly.Count = resourcev1.DeviceAllocationModeAll, 0
			return resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{gpus}}
		}
	}
	spec := resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{gpus}}
	if g.chance(.3) {
		spec.Requests = append(spec.Requests, exactly("nic", nicDriver, 1))
	}
	if g.use(MatchedAttributes, .5) {
		spec.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName(rootAttribute))}}
	}
	return spec
}

// claimFor gives a workload's pods claims, or a request for the extended resource.
func (g *generator) claimFor(name string, pods []*corev1.Pod, allocated []string) {
	var claims []corev1.PodResourceClaim
	namespace, extended := pods[0].Namespace, 0
	if g.use(AdminAccess, .12) {
		request := exactly("gpu", gpuDriver, g.between(1, 2))
		request.Exactly.AdminAccess = new(true)
		claims = append(claims, g.template(namespace, name, resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}))
	} else {
		if g.use(BackedResources, .35) {
			extended = g.between(1, 2)
		}
		if g.use(SharedDevices, .3) {
			g.ResourceClaims = append(g.ResourceClaims, &resourcev1.ResourceClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: resourcev1.ResourceClaimSpec{Devices: g.claimSpec()},
			})
			claims = append(claims, corev1.PodResourceClaim{Name: "shared", ResourceClaimName: &name})
		}
		if len(allocated) > 0 && namespace == metav1.NamespaceDefault && g.use(AllocatedClaims, .4) {
			claims = append(claims, corev1.PodResourceClaim{Name: "allocated", ResourceClaimName: new(pick(g, allocated...))})
		}
		if (len(claims)+extended == 0 || g.chance(.2)) && g.use(ClaimTemplates, 1) {
			claims = append(claims, g.template(namespace, name, g.claimSpec()))
		}
	}
	for _, pod := range pods {
		if pod.Spec.ResourceClaims = claims; extended > 0 {
			main := &pod.Spec.Containers[0].Resources
			main.Limits = lo.Assign(main.Limits, corev1.ResourceList{gpu: count(extended)})
		}
		g.Uses[pod.Namespace+"/"+pod.Name] = append(g.Uses[pod.Namespace+"/"+pod.Name], g.used...)
	}
}

// StartDrivers returns a node as it is once the drivers of its type's devices run, and the slices that they add to the request's.
// The node reports an extended resource only if no class stands in for it.
func StartDrivers(catalog *instancetype.Catalog, req binpack.Request, node *corev1.Node) (*corev1.Node, []*resourcev1.ResourceSlice) {
	t, _ := lo.Find(catalog.InstanceTypes, func(t instancetype.InstanceType) bool { return t.Name == node.Labels[corev1.LabelInstanceTypeStable] })
	node = node.DeepCopy()
	for _, d := range t.Devices {
		backed := func(class *resourcev1.DeviceClass) bool {
			return lo.FromPtr(class.Spec.ExtendedResourceName) == string(d.Resource)
		}
		reports := func(given *corev1.Node) bool {
			return given.Name == node.Name && !given.Status.Allocatable.Name(d.Resource, "").IsZero()
		}
		switch {
		case d.Resource == "" || slices.ContainsFunc(req.Nodes, reports):
		case slices.ContainsFunc(req.DeviceClasses, backed):
			delete(node.Status.Capacity, d.Resource)
			delete(node.Status.Allocatable, d.Resource)
		default:
			node.Status.Capacity[d.Resource], node.Status.Allocatable[d.Resource] = t.Capacity[d.Resource], t.Capacity[d.Resource]
		}
	}
	return node, slices.DeleteFunc(slicesOf(node.Name, t.Devices), func(slice *resourcev1.ResourceSlice) bool {
		return slices.ContainsFunc(req.ResourceSlices, func(other *resourcev1.ResourceSlice) bool { return other.Name == slice.Name })
	})
}
