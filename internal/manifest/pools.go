package manifest

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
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
				Annotations present           `json:"annotations"`
			} `json:"metadata"`
			Spec struct {
				nodeSetup
				Kubelet      kubelet `json:"kubelet"`
				NodeClassRef struct {
					typeMeta
					Group string `json:"group"`
					Name  string `json:"name"`
				} `json:"nodeClassRef"`
				Resources              present `json:"resources"`
				ExpireAfter            present `json:"expireAfter"`
				TerminationGracePeriod present `json:"terminationGracePeriod"`
			} `json:"spec"`
		} `json:"template"`
		Limits     corev1.ResourceList `json:"limits"`
		Weight     int32               `json:"weight"`
		Replicas   *int32              `json:"replicas"`
		Disruption present             `json:"disruption"`
	} `json:"spec"`
}

// provisioner is karpenter.sh/v1alpha5.
type provisioner struct {
	customResource
	Spec struct {
		nodeSetup
		Labels  map[string]string `json:"labels"`
		Kubelet kubelet           `json:"kubeletConfiguration"`
		Limits  struct {
			Resources corev1.ResourceList `json:"resources"`
		} `json:"limits"`
		Weight                 int32   `json:"weight"`
		Annotations            present `json:"annotations"`
		Consolidation          present `json:"consolidation"`
		Provider               present `json:"provider"`
		ProviderRef            present `json:"providerRef"`
		TTLSecondsAfterEmpty   present `json:"ttlSecondsAfterEmpty"`
		TTLSecondsUntilExpired present `json:"ttlSecondsUntilExpired"`
	} `json:"spec"`
}

// nodeClass is the part of a cloud's node class that sets the pod limit.
type nodeClass struct {
	customResource
	Spec struct {
		Kubelet kubelet `json:"kubelet"`
		MaxPods int32   `json:"maxPods"`
	} `json:"spec"`
}

type nodeSetup struct {
	Requirements  []constraints.Requirement `json:"requirements"`
	Taints        []corev1.Taint            `json:"taints"`
	StartupTaints []corev1.Taint            `json:"startupTaints"`
}

type kubelet struct {
	MaxPods                     int32   `json:"maxPods"`
	PodsPerCore                 int32   `json:"podsPerCore"`
	KubeReserved                present `json:"kubeReserved"`
	SystemReserved              present `json:"systemReserved"`
	EvictionHard                present `json:"evictionHard"`
	EvictionSoft                present `json:"evictionSoft"`
	EvictionSoftGracePeriod     present `json:"evictionSoftGracePeriod"`
	EvictionMaxPodGracePeriod   present `json:"evictionMaxPodGracePeriod"`
	ClusterDNS                  present `json:"clusterDNS"`
	ContainerRuntime            present `json:"containerRuntime"`
	CPUCFSQuota                 present `json:"cpuCFSQuota"`
	ImageGCHighThresholdPercent present `json:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  present `json:"imageGCLowThresholdPercent"`
}

func (r *reader) pools() (pools []constraints.Pool, err error) {
	for _, e := range r.entries {
		var pool constraints.Pool
		switch o := e.value.(type) {
		case *nodePool:
			pool, err = r.fromNodePool(e, o)
		case *provisioner:
			pool, err = r.fromProvisioner(e, o)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		pools = append(pools, pool)
	}
	return pools, nil
}

func (r *reader) fromNodePool(e *entry, o *nodePool) (constraints.Pool, error) {
	template := &o.Spec.Template.Spec
	settings := template.Kubelet
	// v1 moved the kubelet's settings to the node class.
	if class := find[*nodeClass](r, Workload{Kind: template.NodeClassRef.Kind, Name: template.NodeClassRef.Name}); class != nil {
		settings = cmp.Or(settings, class.Spec.Kubelet)
		settings.MaxPods = cmp.Or(settings.MaxPods, class.Spec.MaxPods)
	}
	pool, err := r.newPool(e, "spec.template.spec", template.nodeSetup, settings)
	if err != nil {
		return pool, err
	}
	pool.Weight, pool.Labels, pool.Limits = o.Spec.Weight, o.Spec.Template.Metadata.Labels, o.Spec.Limits
	if replicas := o.Spec.Replicas; replicas != nil {
		if *replicas < 0 {
			return pool, e.errorf("spec.replicas: %d is negative", *replicas)
		}
		// A static pool neither grows past its size nor shrinks.
		pool.MinNodes = *replicas
		pool.Limits = corev1.ResourceList{constraints.ResourceNodes: *resource.NewQuantity(int64(*replicas), resource.DecimalSI)}
	}
	return pool, e.checkAmounts("spec.limits", o.Spec.Limits)
}

func (r *reader) fromProvisioner(e *entry, o *provisioner) (constraints.Pool, error) {
	const nameLabel = "karpenter.sh/provisioner-name"
	if namesake := r.byName[Workload{Kind: "NodePool", Name: o.Name}]; namesake != nil {
		return constraints.Pool{}, e.errorf("metadata.name: is already used by the NodePool at %s", namesake.origin)
	}
	pool, err := r.newPool(e, "spec", o.Spec.nodeSetup, o.Spec.Kubelet)
	if err != nil {
		return pool, err
	}
	pool.Weight, pool.Limits = o.Spec.Weight, o.Spec.Limits.Resources
	pool.Labels = labels.Merge(o.Spec.Labels, labels.Set{nameLabel: o.Name})
	pool.Members = []constraints.Requirement{in(nameLabel, o.Name)}
	pool.Requirements = append(pool.Requirements, provisionerDefaults(pool)...)
	return pool, e.checkAmounts("spec.limits.resources", pool.Limits)
}

// provisionerDefaults returns the requirements that Karpenter's AWS webhook added to a Provisioner. A NodePool gets none.
func provisionerDefaults(pool constraints.Pool) (defaults []constraints.Requirement) {
	const category, generation = "karpenter.k8s.aws/instance-category", "karpenter.k8s.aws/instance-generation"
	mentions := func(keys ...string) bool {
		return slices.ContainsFunc(pool.Requirements, func(r constraints.Requirement) bool { return slices.Contains(keys, r.Key) })
	}
	for _, d := range []constraints.Requirement{
		in(corev1.LabelOSStable, "linux"), in(corev1.LabelArchStable, "amd64"), in(constraints.LabelCapacityType, instancetype.OnDemand),
	} {
		if !mentions(d.Key, "beta."+d.Key) {
			defaults = append(defaults, d)
		}
	}
	if !mentions(corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, "karpenter.k8s.aws/instance-family", category, generation) {
		defaults = append(defaults, in(category, "c", "m", "r"),
			constraints.Requirement{Key: generation, Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}})
	}
	return defaults
}

func in(key string, values ...string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// newPool converts what all versions share, which stands at path.
func (r *reader) newPool(e *entry, path string, setup nodeSetup, settings kubelet) (constraints.Pool, error) {
	for i, requirement := range setup.Requirements {
		if err := requirement.Validate(); err != nil {
			return constraints.Pool{}, e.errorf("%s.requirements[%d].%w", path, i, err)
		}
	}
	if err := cmp.Or(checkTaints("taints", setup.Taints), checkTaints("startupTaints", setup.StartupTaints)); err != nil {
		return constraints.Pool{}, e.errorf("%s.%w", path, err)
	}
	if settings.KubeReserved || settings.SystemReserved || settings.EvictionHard || settings.EvictionSoft {
		r.warnings.add(warnKubelet, e.id.Name)
	}
	return constraints.Pool{
		Name: e.id.Name, Requirements: setup.Requirements, Taints: setup.Taints, StartupTaints: setup.StartupTaints,
		MaxPods: settings.MaxPods, PodsPerCore: settings.PodsPerCore,
	}, nil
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
