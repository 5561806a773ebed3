package verify_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/verify"
)

// valid marks a change that looks like a fault and is none.
const valid verify.Rule = ""

type change struct {
	name  string
	rule  verify.Rule
	apply func(f *fixture)
}

// tryChanges expects each change to break its rule and no other.
func tryChanges(t *testing.T, changes []change) {
	t.Helper()
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture()
			c.apply(f)
			err := f.verify()
			if c.rule == valid {
				require.NoError(t, err)
				return
			}
			require.Error(t, err)
			for line := range strings.Lines(err.Error()) {
				assert.True(t, strings.HasPrefix(line, string(c.rule)+": "), line)
			}
		})
	}
}

func TestAccounts(t *testing.T) {
	leaveOutC := func(f *fixture, reason string) {
		f.plan.Existing, f.plan.Unschedulable = nil, []binpack.Unschedulable{{Pod: "default/c", Reason: reason}}
		f.order("a b")
	}
	tryChanges(t, []change{
		{"untouched", valid, func(*fixture) {}},
		{"lost pod", verify.RuleAccounting, func(f *fixture) { f.Pods = append(f.Pods, pod("d")) }},
		{"finished pod", valid, func(f *fixture) { f.bind("d", "cpu=9").Status.Phase = corev1.PodFailed }},
		{"pod twice", verify.RuleAccounting, func(f *fixture) { f.plan.Existing[0].Pods = []string{"default/c", "default/c"} }},
		{"unknown pod", verify.RuleAccounting, func(f *fixture) { f.plan.Existing[0].Pods = []string{"default/c", "default/d"} }},
		{"unknown node", verify.RuleAccounting, func(f *fixture) { f.plan.Existing[0].Node = "gone" }},
		{"left out", valid, func(f *fixture) { leaveOutC(f, "no room") }},
		{"left out with no reason", verify.RuleAccounting, func(f *fixture) { leaveOutC(f, " ") }},
		{"relaxed but left out", verify.RuleAccounting, func(f *fixture) { leaveOutC(f, "no room"); f.relax("c") }},
		{"order misses a pod", verify.RuleOrder, func(f *fixture) { f.order("a b") }},
		{"order repeats a pod", verify.RuleOrder, func(f *fixture) { f.order("a b c a") }},
		{"order has a stranger", verify.RuleOrder, func(f *fixture) { f.order("a b c d") }},
		{"wrong cost", verify.RuleCost, func(f *fixture) { f.plan.Cost = 1.01 }},
		{"cost is NaN", verify.RuleCost, func(f *fixture) { f.plan.Cost = math.NaN() }},
		{"wrong price", verify.RuleCost, func(f *fixture) { f.packing.Price = .5 }},
		{"wrong price of an option", verify.RuleCost, func(f *fixture) { f.packing.Options[1].Price = 3 }},
		{"bound above cost", verify.RuleCost, func(f *fixture) { f.plan.LowerBound = 1.01 }},
		{"negative bound", verify.RuleCost, func(f *fixture) { f.plan.LowerBound = -1 }},
	})
}

func TestOfferings(t *testing.T) {
	const in, exists = corev1.NodeSelectorOpIn, corev1.NodeSelectorOpExists
	tryChanges(t, []change{
		{"unknown pool", verify.RuleOffering, func(f *fixture) { f.packing.Pool = "other" }},
		{"unknown type", verify.RuleOffering, func(f *fixture) { f.packing.InstanceType = "tiny" }},
		{"unknown zone", verify.RuleOffering, func(f *fixture) { f.packing.Zone = "9" }},
		{"unavailable in the catalog", verify.RuleOffering, func(f *fixture) { f.small.Offerings[0].Unavailable = true }},
		{"unavailable for the call", verify.RuleOffering, func(f *fixture) { f.Unavailable = []binpack.OfferingKey{{Zone: "1"}} }},
		{"pool requirement", verify.RuleOffering, func(f *fixture) { f.require(zone, corev1.NodeSelectorOpNotIn, "1") }},
		{"pool requirement by an old name", verify.RuleOffering, func(f *fixture) { f.require(corev1.LabelFailureDomainBetaZone, in, "2") }},
		{"inclusive bound", valid, func(f *fixture) { f.require(zone, constraints.OpLte, "1") }},
		{"exclusive bound", verify.RuleOffering, func(f *fixture) { f.require(zone, corev1.NodeSelectorOpLt, "1") }},
		{"pool label against the type's", verify.RuleOffering, func(f *fixture) { f.pool.Labels = pairs(arch + "=arm64") }},
		{"own label", valid, func(f *fixture) { f.require("rack", in, "r1", "r2"); f.packing.Labels = pairs("rack=r2") }},
		{"own label not chosen", verify.RuleOffering, func(f *fixture) { f.require("rack", in, "r1") }},
		{"own label out of range", verify.RuleOffering, func(f *fixture) { f.require("rack", in, "r1"); f.packing.Labels = pairs("rack=r2") }},
		{"open label", valid, func(f *fixture) { f.require("team", exists); f.packing.Labels = pairs("team=red") }},
		{"open label of Karpenter's", verify.RuleOffering, func(f *fixture) {
			f.require("karpenter.k8s.aws/instance-cpu", exists)
			f.packing.Labels = pairs("karpenter.k8s.aws/instance-cpu=2")
		}},
		{"made-up label", verify.RuleOffering, func(f *fixture) { f.packing.Labels = pairs("rack=r1") }},
		{"old name with another value", verify.RuleOffering, func(f *fixture) { f.packing.Labels = pairs(corev1.LabelFailureDomainBetaZone + "=2") }},
	})
}

func TestLimits(t *testing.T) {
	quota := func(f *fixture, inZone, resources string) {
		f.options = append(f.options, binpack.WithLimits(constraints.Limit{
			Name: "quota", Resources: list(resources), Selector: []constraints.Requirement{{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: []string{inZone}}},
		}))
	}
	launch := func(f *fixture) { f.Launching = []binpack.Launch{{Name: "soon", NodeSpec: f.packing.NodeSpec}} }
	tryChanges(t, []change{
		{"reached", valid, func(f *fixture) { f.pool.Limits = list("cpu=6 nodes=2") }},
		{"CPU", verify.RuleLimits, func(f *fixture) { f.pool.Limits = list("cpu=3") }},
		{"nodes", verify.RuleLimits, func(f *fixture) { f.pool.Limits = list("nodes=1") }},
		{"capacity counts", verify.RuleLimits, func(f *fixture) { f.pool.Limits, f.old.Status.Capacity = list("cpu=6"), list("cpu=5") }},
		{"launching nodes count", verify.RuleLimits, func(f *fixture) { f.pool.Limits = list("nodes=2"); launch(f) }},
		{"a registered launch counts once", valid, func(f *fixture) { f.pool.Limits = list("nodes=2"); launch(f); f.Launching[0].Name = "old" }},
		{"members count", verify.RuleLimits, func(f *fixture) {
			delete(f.old.Labels, constraints.LabelPool)
			f.pool.Limits, f.pool.Members = list("nodes=1"), []constraints.Requirement{{Key: zone, Operator: corev1.NodeSelectorOpExists}}
		}},
		{"overdrawn, but not by the plan", valid, func(f *fixture) { f.pool.Limits, f.old.Status.Capacity = list("a.io/gpu=1"), list("a.io/gpu=2") }},
		{"across pools", verify.RuleLimits, func(f *fixture) { quota(f, "1", "cpu=1") }},
		{"in another zone", valid, func(f *fixture) { quota(f, "2", "cpu=1") }},
		{"reservation", valid, func(f *fixture) { f.small.Offerings[0].Count = new(int32(1)) }},
		{"reservation spent twice", verify.RuleLimits, func(f *fixture) { f.small.Offerings[0].Count = new(int32(1)); launch(f) }},
	})
}

func TestOptions(t *testing.T) {
	minValues := func(f *fixture, key string) {
		f.pool.Requirements = []constraints.Requirement{{Key: key, Operator: corev1.NodeSelectorOpExists, MinValues: 2}}
	}
	tryChanges(t, []change{
		{"none", verify.RuleOptions, func(f *fixture) { f.packing.Options = nil }},
		{"chosen type not first", verify.RuleOptions, func(f *fixture) { f.packing.Options = f.packing.Options[1:] }},
		{"twice", verify.RuleOptions, func(f *fixture) { f.packing.Options = append(f.packing.Options, f.packing.Options[1]) }},
		{"out of order", verify.RuleOptions, func(f *fixture) {
			cheap := *f.small
			cheap.Name = "cheap"
			f.catalog.InstanceTypes = append(f.catalog.InstanceTypes, cheap)
			f.packing.Options = append(f.packing.Options, binpack.InstanceTypeOption{InstanceType: "cheap"})
		}},
		{"not in the zone", verify.RuleOptions, func(f *fixture) { f.large.Offerings = []instancetype.Offering{{Zone: "2", Price: 2}} }},
		{"too small", verify.RuleOptions, func(f *fixture) { f.large.Overhead = list("cpu=2001m") }},
		{"not selected", verify.RuleOptions, func(f *fixture) { f.a.Spec.NodeSelector = pairs(arch + "=amd64") }},
		{"brings a DaemonSet", verify.RuleOptions, func(f *fixture) { f.daemon("cpu=3", arch+"=arm64") }},
		{"loses a partner", verify.RuleOptions, func(f *fixture) { f.daemon("", arch+"=amd64"); join(&f.a.Spec, host, "name=agent") }},
		{"changes a domain", verify.RuleOptions, func(f *fixture) { join(&f.c.Spec, arch, "name=a") }},
		{"breaks a limit", verify.RuleOptions, func(f *fixture) { f.pool.Limits = list("cpu=5") }},
		{"enough", valid, func(f *fixture) { f.options = append(f.options, binpack.WithMinOptions(2)); minValues(f, arch) }},
		{"too few", verify.RuleMinValues, func(f *fixture) { f.options = append(f.options, binpack.WithMinOptions(3)) }},
		{"too alike", verify.RuleMinValues, func(f *fixture) { minValues(f, arch); f.large.Labels[arch] = "amd64" }},
	})
}

func TestResources(t *testing.T) {
	inits := func(f *fixture, containers ...corev1.Container) { f.c.Spec.InitContainers = containers }
	tryChanges(t, []change{
		{"one millicore over", verify.RuleResources, func(f *fixture) { f.a.Spec.Containers[0] = container("cpu=1000001u") }},
		{"vast", verify.RuleResources, func(f *fixture) { f.a.Spec.Containers[0] = container("memory=1e999999") }},
		{"negative", verify.RuleUnplaceable, func(f *fixture) { f.a.Spec.Containers[0] = container("cpu=-1") }},
		{"overhead of the node", verify.RuleResources, func(f *fixture) { f.small.Overhead = list("cpu=1m") }},
		{"overhead of the pod", verify.RuleResources, func(f *fixture) { f.a.Spec.Overhead = list("cpu=1m") }},
		{"limit as request", verify.RuleResources, func(f *fixture) { f.a.Spec.Containers[0].Resources.Limits = list("a.io/gpu=1") }},
		{"init container, then sidecar", valid, func(f *fixture) { inits(f, container("cpu=2"), sidecar("cpu=1")) }},
		{"sidecar, then init container", verify.RuleResources, func(f *fixture) { inits(f, sidecar("cpu=1"), container("cpu=2")) }},
		{"pod-level request", verify.RuleResources, func(f *fixture) { f.c.Spec.Resources = &corev1.ResourceRequirements{Requests: list("cpu=3")} }},
		{"pod-level limit beside a request", valid, func(f *fixture) { f.c.Spec.Resources = &corev1.ResourceRequirements{Limits: list("cpu=3")} }},
		{"pod-level limit alone", verify.RuleResources, func(f *fixture) { f.c.Spec.Resources = &corev1.ResourceRequirements{Limits: list("memory=5Gi")} }},
		{"maxPods", verify.RuleResources, func(f *fixture) { f.pool.MaxPods = 1 }},
		{"podsPerCore", verify.RuleResources, func(f *fixture) { f.pool.PodsPerCore = 1; f.daemon("", "") }},
		{"bound pod", verify.RuleResources, func(f *fixture) { f.bind("d", "cpu=1001m") }},
		{"bound pod that is shrinking", verify.RuleResources, func(f *fixture) {
			f.bind("d", "cpu=1").Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: new(container("cpu=2").Resources)}}
		}},
		{"overdrawn on what is not asked for", valid, func(f *fixture) { f.bind("d", "memory=9Gi") }},
		{"DaemonSet on a new node", verify.RuleResources, func(f *fixture) { f.daemon("cpu=1m", zone+"=1") }},
		{"DaemonSet that has not arrived", verify.RuleResources, func(f *fixture) { f.bind("d", "cpu=1"); f.daemon("cpu=1", zone+"=2") }},
		{"DaemonSet that has", valid, func(f *fixture) { f.bind("agent", "cpu=1"); f.daemon("cpu=1", zone+"=2") }},
		{"DaemonSet whose pod is pending", valid, func(f *fixture) {
			f.daemon("cpu=2", zone+"=2")
			f.c.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent"}}
			want(f.c, metav1.ObjectNameField, corev1.NodeSelectorOpIn, "old")
		}},
	})
}

func TestNodeRules(t *testing.T) {
	taint := func(effect corev1.TaintEffect) []corev1.Taint {
		return []corev1.Taint{{Key: "k", Value: "v", Effect: effect}}
	}
	starting := func(f *fixture) {
		f.pool.StartupTaints, f.old.Spec.Taints = taint(corev1.TaintEffectNoSchedule), taint(corev1.TaintEffectNoSchedule)
		f.old.Labels[corev1.LabelInstanceTypeStable] = "small"
	}
	tryChanges(t, []change{
		{"gated", verify.RuleUnplaceable, func(f *fixture) { f.a.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}} }},
		{"device claim", verify.RuleUnplaceable, func(f *fixture) { f.a.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }},
		{"selector", verify.RuleSelector, func(f *fixture) { f.a.Spec.NodeSelector = pairs(zone + "=2") }},
		{"absent label and NotIn", valid, func(f *fixture) { want(f.a, "rack", corev1.NodeSelectorOpNotIn, "r1") }},
		{"absent label and Lt", verify.RuleSelector, func(f *fixture) { want(f.a, "rack", corev1.NodeSelectorOpLt, "9") }},
		{"new node by name", verify.RuleSelector, func(f *fixture) { want(f.a, metav1.ObjectNameField, corev1.NodeSelectorOpIn, "old") }},
		{"preference", valid, func(f *fixture) { prefer(f.a, zone, "2") }},
		{"old name not on the node", verify.RuleSelector, func(f *fixture) { f.a.Spec.NodeSelector = pairs(corev1.LabelFailureDomainBetaZone + "=1") }},
		{"old name on the node", valid, func(f *fixture) {
			f.a.Spec.NodeSelector, f.packing.Labels = pairs(corev1.LabelFailureDomainBetaZone+"=1"), pairs(corev1.LabelFailureDomainBetaZone+"=1")
		}},
		{"pool default", verify.RuleSelector, func(f *fixture) { f.pool.Defaults = pairs(zone + "=2") }},
		{"pool default overridden", valid, func(f *fixture) {
			f.pool.Defaults, f.a.Spec.NodeSelector = pairs(zone+"=3"), pairs(zone+"=1")
			want(f.b, zone, corev1.NodeSelectorOpExists)
		}},
		{"NoSchedule", verify.RuleTaints, func(f *fixture) { f.pool.Taints = taint(corev1.TaintEffectNoSchedule) }},
		{"PreferNoSchedule", valid, func(f *fixture) { f.pool.Taints = taint(corev1.TaintEffectPreferNoSchedule) }},
		{"tolerated", valid, func(f *fixture) {
			f.old.Spec.Taints, f.c.Spec.Tolerations = taint(corev1.TaintEffectNoExecute), []corev1.Toleration{{Key: "k", Value: "v"}}
		}},
		{"an empty value is no wildcard", verify.RuleTaints, func(f *fixture) {
			f.old.Spec.Taints, f.c.Spec.Tolerations = taint(corev1.TaintEffectNoExecute), []corev1.Toleration{{Key: "k"}}
		}},
		{"cordoned", verify.RuleTaints, func(f *fixture) { f.old.Spec.Unschedulable = true }},
		{"being deleted", verify.RuleTaints, func(f *fixture) { f.old.DeletionTimestamp = new(metav1.Now()) }},
		{"starting", valid, func(f *fixture) { starting(f); f.old.Status.Allocatable = list("cpu=0") }},
		{"starting, with labels to come", valid, func(f *fixture) { starting(f); f.pool.Labels, f.c.Spec.NodeSelector = pairs("a=b"), pairs("a=b") }},
		{"a launch that only holds places", verify.RuleTaints, func(f *fixture) {
			f.Launching = []binpack.Launch{{Name: "old"}}
			f.old.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
		}},
		{"startup taint on a node that is up", verify.RuleTaints, func(f *fixture) { starting(f); f.old.Labels["karpenter.sh/initialized"] = "true" }},
	})
}

func TestHostPorts(t *testing.T) {
	both := func(a, b corev1.ContainerPort) func(*fixture) {
		return func(f *fixture) { listen(&f.a.Spec, a); listen(&f.b.Spec, b) }
	}
	inInit := func(c corev1.Container) func(*fixture) {
		return func(f *fixture) {
			listen(&f.a.Spec, corev1.ContainerPort{})
			c.Ports = f.a.Spec.Containers[0].Ports
			f.b.Spec.InitContainers = []corev1.Container{c}
		}
	}
	tryChanges(t, []change{
		{"any address", verify.RuleHostPorts, both(corev1.ContainerPort{}, corev1.ContainerPort{HostIP: "10.0.0.1", Protocol: corev1.ProtocolTCP})},
		{"two addresses", valid, both(corev1.ContainerPort{HostIP: "::"}, corev1.ContainerPort{HostIP: "10.0.0.1"})},
		{"two protocols", valid, both(corev1.ContainerPort{}, corev1.ContainerPort{Protocol: corev1.ProtocolUDP})},
		{"sidecar", verify.RuleHostPorts, inInit(sidecar(""))},
		{"init container", valid, inInit(container(""))},
		{"DaemonSet on the host network", verify.RuleHostPorts, func(f *fixture) {
			listen(&f.a.Spec, corev1.ContainerPort{})
			agent := f.daemon("", "")
			agent.HostNetwork, agent.Containers[0].Ports = true, []corev1.ContainerPort{{ContainerPort: 80}}
		}},
	})
}

func TestBadInputIsAnError(t *testing.T) {
	for message, spoil := range map[string]func(*fixture){
		"plan: is nil":        func(f *fixture) { f.plan = nil },
		"catalog: is nil":     func(f *fixture) { f.catalog = nil },
		`launch "soon"`:       func(f *fixture) { f.Launching = []binpack.Launch{{Name: "soon"}} },
		"Pods[1]: is nil":     func(f *fixture) { f.Pods[1] = nil },
		`"default/a" is used`: func(f *fixture) { f.b.Name = "a" },
		`pool "main"`:         func(f *fixture) { f.options = append(f.options, binpack.WithPools(f.pool)) },
	} {
		f := newFixture()
		spoil(f)
		assert.ErrorContains(t, f.verify(), message)
	}
}

func TestTheListOfFaultsIsCutAndQuoted(t *testing.T) {
	f := newFixture()
	for i := range 130 {
		f.Pods = append(f.Pods, pod("lost\x1b\n"+strings.Repeat("x", i)))
	}
	lines := strings.Split(f.verify().Error(), "\n")
	require.Len(t, lines, 101)
	assert.Equal(t, `accounting: pod "default/lost\x1b\n" is not in the plan`, lines[0])
	assert.Equal(t, "and 30 more faults", lines[100])
}
