package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Karpenter's types are spelt out here so that its module is not linked. Fields of type
// present do not bear on packing, and are listed so that only unknown ones draw a warning.

type customResource struct {
	typeMeta
	metav1.ObjectMeta `json:"metadata"`
	Status            present `json:"status"`
}

// nodePool is karpenter.sh/v1 and v1beta1.
type nodePool struct {
	customResource
	Spec struct {
		Template struct {
			Metadata struct {
				Labels      map[string]string `json:"labels"`
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
			Spec struct {
				nodeSetup
				Kubelet                nodeclass.Kubelet `json:"kubelet"`
				NodeClassRef           classRef          `json:"nodeClassRef"`
				Resources              present           `json:"resources"`
				ExpireAfter            present           `json:"expireAfter"`
				TerminationGracePeriod present           `json:"terminationGracePeriod"`
			} `json:"spec"`
		} `json:"template"`
		Limits     corev1.ResourceList `json:"limits"`
		Weight     int32               `json:"weight"`
		Replicas   *int32              `json:"replicas"`
		Disruption disruption          `json:"disruption"`
	} `json:"spec"`
}

// provisioner is karpenter.sh/v1alpha5.
type provisioner struct {
	customResource
	Spec struct {
		nodeSetup
		Labels  map[string]string `json:"labels"`
		Kubelet nodeclass.Kubelet `json:"kubeletConfiguration"`
		Limits  struct {
			Resources corev1.ResourceList `json:"resources"`
		} `json:"limits"`
		Weight        int32             `json:"weight"`
		Annotations   map[string]string `json:"annotations"`
		Consolidation struct {
			Enabled bool `json:"enabled"`
		} `json:"consolidation"`
		Provider               *nodeclass.EC2Spec `json:"provider"`
		ProviderRef            classRef           `json:"providerRef"`
		TTLSecondsAfterEmpty   *int32             `json:"ttlSecondsAfterEmpty"`
		TTLSecondsUntilExpired present            `json:"ttlSecondsUntilExpired"`
	} `json:"spec"`
}

type nodeSetup struct {
	Requirements  []constraints.Requirement `json:"requirements"`
	Taints        []corev1.Taint            `json:"taints"`
	StartupTaints []corev1.Taint            `json:"startupTaints"`
}

const labelProvisioner = "karpenter.sh/provisioner-name"

// A supply joins the pools in the input with the catalog.
type supply struct {
	*reader
	catalog *instancetype.Catalog
	// zoneIDs holds those that the classes' subnets show, by zone.
	zoneIDs map[string]string
	// onAKS is set if a pool has a class of Azure's provider.
	onAKS  bool
	market market
	// keys are those of the catalog's labels. offered has them with their values, once it is needed.
	keys    func() sets.Set[string]
	offered sets.Set[[2]string]
}

// fillPools sets a cluster's pools. Without any in the input, the catalog's serve.
func (r *reader) fillPools(c *Cluster) (_ *supply, err error) {
	s := &supply{reader: r, catalog: cmp.Or(r.Catalog, &instancetype.Catalog{}), zoneIDs: map[string]string{}}
	if c.Pools, err = s.pools(); err != nil {
		return nil, err
	}
	stated, err := s.statedGroups()
	if err != nil {
		return nil, err
	}
	s.market, s.keys = marketOf(s.catalog), sync.OnceValue(func() sets.Set[string] { return cluster.LabelKeys(s.catalog.InstanceTypes) })
	if r.Catalog == nil {
		return s, nil
	}
	statedPools := lo.FilterMap(lo.Values(stated), func(g *statedGroup, _ int) (constraints.Pool, bool) { return lo.FromPtr(g.pool), g.pool != nil })
	r.warnOfSpot(slices.Concat(c.Pools, statedPools), s.market)
	if c.PoolsAreDefault = len(c.Pools)+len(statedPools) == 0; c.PoolsAreDefault {
		c.Pools = r.Catalog.Pools()
	}
	s.addNodeGroups(c, stated)
	return s, nil
}

// finish does what needs both the pools and the request.
func (s *supply) finish(c *Cluster) (err error) {
	s.keepToRegion(c, s.market)
	if c.Catalog, err = s.overlay(c.Pools); err != nil {
		return err
	}
	s.reserveForCloudDaemons(c)
	askForAddresses(c)
	s.addLaunches(c)
	s.warnOfStaticPools(c)
	return nil
}

func (s *supply) pools() (pools []constraints.Pool, err error) {
	sizes := 0
	for _, e := range s.entries {
		var pool constraints.Pool
		switch o := e.value.(type) {
		case *nodePool:
			pool, err = s.fromNodePool(e, o)
		case *provisioner:
			pool, err = s.fromProvisioner(e, o)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		if sizes += len(pool.Sizes); sizes > maxSizes {
			return nil, e.errorf("%w", errTooManySizes)
		}
		pools = append(pools, pool)
	}
	return pools, nil
}

func (s *supply) fromNodePool(e *entry, o *nodePool) (constraints.Pool, error) {
	if err := o.liftBrakes(); err != nil {
		return constraints.Pool{}, e.errorf("metadata.annotations.%w", err)
	}
	template := &o.Spec.Template
	pool, err := newPool(e, "spec.template.spec", template.Spec.nodeSetup)
	if err != nil {
		return pool, err
	}
	pool.Weight, pool.Labels, pool.Limits = o.Spec.Weight, template.Metadata.Labels, o.Spec.Limits
	if replicas := o.Spec.Replicas; replicas != nil {
		if *replicas < 0 {
			return pool, e.errorf("spec.replicas: %d is negative", *replicas)
		}
		pool.Static, pool.MinNodes = true, *replicas
	}
	if pool.Disruption, err = o.Spec.Disruption.convert(); err != nil {
		return pool, e.errorf("spec.disruption.%w", err)
	}
	if cluster.NodeObjection(template.Metadata.Annotations) != "" {
		pool.Disruption.Policy = constraints.ConsolidateNever
	}
	if err := template.Spec.Kubelet.Validate(); err != nil {
		return pool, e.errorf("spec.template.spec.kubelet.%w", err)
	}
	class, err := s.classOf(template.Spec.NodeClassRef)
	if err != nil {
		return pool, err
	}
	s.setUp(&pool, class, template.Spec.Kubelet)
	return pool, e.checkAmounts("spec.limits", o.Spec.Limits)
}

func (s *supply) fromProvisioner(e *entry, o *provisioner) (constraints.Pool, error) {
	if namesake := s.byName[Workload{Kind: "NodePool", Name: o.Name}]; namesake != nil {
		return constraints.Pool{}, e.errorf("metadata.name: is already used by the NodePool at %s", namesake.origin)
	}
	pool, err := newPool(e, "spec", o.Spec.nodeSetup)
	if err != nil {
		return pool, err
	}
	pool.Weight, pool.Limits = o.Spec.Weight, o.Spec.Limits.Resources
	pool.Labels = labels.Merge(o.Spec.Labels, labels.Set{labelProvisioner: o.Name})
	pool.Members = []constraints.Requirement{nodeclass.In(labelProvisioner, o.Name)}
	pool.Requirements = append(pool.Requirements, provisionerDefaults(pool)...)
	if pool.Disruption, err = o.disruption(); err != nil {
		return pool, e.errorf("spec.%w", err)
	}
	if cluster.NodeObjection(o.Spec.Annotations) != "" {
		pool.Disruption.Policy = constraints.ConsolidateNever
	}
	if err := o.Spec.Kubelet.Validate(); err != nil {
		return pool, e.errorf("spec.kubeletConfiguration.%w", err)
	}
	class, err := s.classOf(o.Spec.ProviderRef)
	if err != nil {
		return pool, err
	}
	if inline := o.Spec.Provider; inline != nil {
		if class, err = inline.Class(nodeclass.EC2Status{}); err != nil {
			return pool, e.errorf("spec.provider.%w", err)
		}
		s.warnOfUnmodelled(e, class)
	}
	s.setUp(&pool, class, o.Spec.Kubelet)
	return pool, e.checkAmounts("spec.limits.resources", pool.Limits)
}

// warnOfStaticPools names those whose nodes Karpenter would launch whatever the pods, and which no plan holds.
func (r *reader) warnOfStaticPools(c *Cluster) {
	running := map[string]int{}
	for _, node := range c.Request.Nodes {
		running[node.Labels[constraints.LabelPool]]++
	}
	for _, launch := range c.Request.Launching {
		running[launch.Pool]++
	}
	for _, pool := range c.Pools {
		if lacking := int(pool.MinNodes) - running[pool.Name]; pool.Static && lacking > 0 {
			r.warnings.tally(warnStaticPool, pool.Name, lacking)
		}
	}
}

// provisionerDefaults returns the requirements that Karpenter's AWS webhook added to a Provisioner. A NodePool gets none.
func provisionerDefaults(pool constraints.Pool) (defaults []constraints.Requirement) {
	const category, generation = "karpenter.k8s.aws/instance-category", "karpenter.k8s.aws/instance-generation"
	mentions := func(keys ...string) bool {
		return slices.ContainsFunc(pool.Requirements, func(r constraints.Requirement) bool { return slices.Contains(keys, r.Key) })
	}
	for _, d := range []constraints.Requirement{
		nodeclass.In(corev1.LabelOSStable, "linux"), nodeclass.In(corev1.LabelArchStable, "amd64"),
		nodeclass.In(constraints.LabelCapacityType, instancetype.OnDemand),
	} {
		if !mentions(d.Key, "beta."+d.Key) {
			defaults = append(defaults, d)
		}
	}
	if !mentions(corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, "karpenter.k8s.aws/instance-family", category, generation) {
		defaults = append(defaults, nodeclass.In(category, "c", "m", "r"),
			constraints.Requirement{Key: generation, Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}})
	}
	return defaults
}

// newPool converts what all versions share, which stands at path.
func newPool(e *entry, path string, setup nodeSetup) (constraints.Pool, error) {
	for i, requirement := range setup.Requirements {
		if err := requirement.Validate(); err != nil {
			return constraints.Pool{}, e.errorf("%s.requirements[%d].%w", path, i, err)
		}
	}
	if err := cmp.Or(checkTaints("taints", setup.Taints), checkTaints("startupTaints", setup.StartupTaints)); err != nil {
		return constraints.Pool{}, e.errorf("%s.%w", path, err)
	}
	return constraints.Pool{Name: e.id.Name, Requirements: setup.Requirements, Taints: setup.Taints, StartupTaints: setup.StartupTaints}, nil
}

func checkTaints(field string, taints []corev1.Taint) error {
	for i, taint := range taints {
		switch taint.Effect {
		case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		default:
			return fmt.Errorf("%s[%d].effect: must be NoSchedule, PreferNoSchedule or NoExecute, not %q", field, i, taint.Effect)
		}
	}
	return nil
}
