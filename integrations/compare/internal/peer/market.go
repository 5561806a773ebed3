package peer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// unavailableFor is how long Karpenter's AWS provider withholds an offering after a failed launch or a notice.
const unavailableFor = 3 * time.Minute

// A market is the half of a cloud provider that says what is for sale.
type market struct {
	// CloudProvider is nil. It stands for the methods that none of the controllers in use calls.
	cloudprovider.CloudProvider
	catalog *instancetype.Catalog
	// keys are the labels that any type has.
	keys sets.Set[string]

	mutex sync.Mutex
	// withheld says until when. types is nil after it has changed.
	withheld map[binpack.OfferingKey]time.Time
	types    []*cloudprovider.InstanceType
}

func newMarket(catalog *instancetype.Catalog) *market {
	m := &market{catalog: catalog, keys: sets.New[string](), withheld: map[binpack.OfferingKey]time.Time{}}
	for _, t := range catalog.InstanceTypes {
		m.keys.Insert(lo.Keys(t.Labels)...)
	}
	// Each provider does this. Karpenter would take any other key in a pool for a label of the pool's own.
	v1.WellKnownLabels.Insert(m.keys.UnsortedList()...)
	m.instanceTypes()
	return m
}

func (*market) Name() string { return "simulated" }

func (*market) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&v1alpha1.KWOKNodeClass{}}
}

func (m *market) GetInstanceTypes(context.Context, *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	return m.instanceTypes(), nil
}

func (m *market) withhold(offerings ...binpack.OfferingKey) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, key := range offerings {
		m.withheld[key], m.types = time.Now().Add(unavailableFor), nil
	}
}

// instanceTypes returns a list that the caller may sort.
func (m *market) instanceTypes() []*cloudprovider.InstanceType {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for key, until := range m.withheld {
		if time.Now().After(until) {
			delete(m.withheld, key)
			m.types = nil
		}
	}
	if m.types == nil {
		m.types = lo.Map(m.catalog.InstanceTypes, func(t instancetype.InstanceType, _ int) *cloudprovider.InstanceType { return m.convert(t) })
	}
	return slices.Clone(m.types)
}

func (m *market) convert(t instancetype.InstanceType) *cloudprovider.InstanceType {
	values := map[string][]string{corev1.LabelInstanceTypeStable: {t.Name}}
	for key, value := range lo.Assign(map[string]string{corev1.LabelOSStable: string(corev1.Linux)}, t.Labels) {
		values[key] = []string{value}
	}
	converted := &cloudprovider.InstanceType{
		Name: t.Name, Requirements: scheduling.NewRequirements(), Overhead: &cloudprovider.InstanceTypeOverhead{KubeReserved: t.Overhead},
		Capacity: lo.Assign(corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(instancetype.DefaultPods, resource.DecimalSI)}, t.Capacity),
	}
	for _, o := range t.Offerings {
		labels := map[string]string{corev1.LabelTopologyZone: o.Zone, v1.CapacityTypeLabelKey: o.CapacityType}
		for key, value := range labels {
			values[key] = append(values[key], value)
		}
		_, withheld := m.withheld[binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}]
		converted.Offerings = append(converted.Offerings,
			&cloudprovider.Offering{Requirements: scheduling.NewLabelRequirements(labels), Price: o.Price, Available: !o.Unavailable && !withheld})
	}
	// A key with no values must not exist. Were it left out, it would match anything.
	for key := range m.keys.Union(sets.KeySet(values)) {
		converted.Requirements.Add(scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, values[key]...))
	}
	converted.Allocatable() // it is computed once, which must not count as the scheduler's time
	return converted
}

// An offer is a way to launch a claim.
type offer struct {
	binpack.OfferingKey
	price float64
}

// offers returns the available offerings of these types that a claim's requirements allow.
func offers(types []*cloudprovider.InstanceType, requirements scheduling.Requirements) []offer {
	return lo.FlatMap(types, func(t *cloudprovider.InstanceType, _ int) []offer {
		return lo.Map(t.Offerings.Available().Compatible(requirements), func(o *cloudprovider.Offering, _ int) offer {
			return offer{binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone(), CapacityType: o.CapacityType()}, o.Price}
		})
	})
}

func byPrice(a, b offer) int { return cmp.Compare(a.price, b.price) }
