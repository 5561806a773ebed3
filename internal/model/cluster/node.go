package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A NodeState is a stage of a node's life.
type NodeState uint8

// The states of a node.
const (
	Ready NodeState = iota
	// Starting is from the launch until the node is ready and its startup taints are gone.
	Starting
	// AwaitingDevices is a ready node whose accelerators' driver has not reported them yet.
	AwaitingDevices
	Cordoned
	// NotReady is a node that has failed, or has not come up within StartTimeout.
	NotReady
	// Draining is a node that is being deleted, or that another controller has marked to go.
	Draining
	// Virtual is a node that is no machine, such as one of Fargate.
	Virtual
)

// Traits say what a node in some state may receive and lose. In every state it holds the pods that it has.
type Traits struct {
	// Phrase completes "it is".
	Phrase string
	// TakesPending nodes are capacity. A cordon, like any taint, still keeps off the pods that do not tolerate it.
	TakesPending bool
	// TakesMoved nodes are sound enough to evict a pod for.
	TakesMoved bool
	// Removable nodes may go for a saving.
	Removable bool
	// Anticipated nodes are taken as they will be once they are up.
	Anticipated bool
	// Down nodes use up their pool's budget.
	Down bool
}

var traits = [...]Traits{
	Ready:           {Phrase: "ready", TakesPending: true, TakesMoved: true, Removable: true},
	Starting:        {Phrase: "still launching", TakesPending: true, Anticipated: true},
	AwaitingDevices: {Phrase: "waiting for its devices", TakesPending: true, Anticipated: true},
	Cordoned:        {Phrase: "cordoned", TakesPending: true, Removable: true},
	NotReady:        {Phrase: "not ready", Removable: true, Down: true},
	Draining:        {Phrase: "being drained or deleted", Down: true},
	Virtual:         {Phrase: "a virtual node, and no machine"},
}

// Traits returns what a node in this state may do.
func (s NodeState) Traits() Traits { return traits[s] }

// StartTimeout is how long a node may take to come up. Karpenter and Cluster Autoscaler allow the same.
const StartTimeout = 15 * time.Minute

// firstReport is the time within which a new node's kubelet says that it is not ready yet. A later such change is a failure.
const firstReport = 2 * time.Minute

// Karpenter's labels for a node that has joined, and for one that is up.
const (
	LabelRegistered  = "karpenter.sh/registered"
	LabelInitialized = "karpenter.sh/initialized"
)

// Taints by what they say of a node. A name that ends in a slash is a prefix.
var (
	startupTaints = []string{
		"node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered", "readiness.k8s.io/",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	}
	unreadyTaints  = []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable}
	drainingTaints = []string{
		"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler", corev1.TaintNodeOutOfService,
		"cloud.google.com/impending-node-termination", "aws-node-termination-handler/spot-itn",
		"aws-node-termination-handler/asg-lifecycle-termination", "aws-node-termination-handler/scheduled-maintenance",
	}
)

func isOneOf(names []string, taint corev1.Taint) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return taint.Key == name || (strings.HasSuffix(name, "/") && strings.HasPrefix(taint.Key, name))
	})
}

func hasOneOf(names []string, node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return isOneOf(names, taint) })
}

func isStartupTaint(taint corev1.Taint, pool *constraints.Pool) bool {
	return isOneOf(startupTaints, taint) ||
		(pool != nil && slices.ContainsFunc(pool.StartupTaints, func(own corev1.Taint) bool { return own.MatchTaint(&taint) }))
}

// LastingTaints returns the taints that a starting node keeps once it is up. Its pool may be nil.
func LastingTaints(node *corev1.Node, pool *constraints.Pool) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return isStartupTaint(taint, pool) || isOneOf(unreadyTaints, taint)
	})
}

// PoolTaints returns those that a node has from its pool, and not from its state.
func PoolTaints(node *corev1.Node) []corev1.Taint {
	passing := []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "DeletionCandidateOfClusterAutoscaler", "nodepack/"}
	return slices.DeleteFunc(LastingTaints(node, nil), func(taint corev1.Taint) bool {
		return isOneOf(drainingTaints, taint) || isOneOf(passing, taint)
	})
}

// DrainingTaint is one that makes a node count as draining.
var DrainingTaint = corev1.Taint{Key: drainingTaints[0], Effect: corev1.TaintEffectNoSchedule}

// IsDraining reports whether the node is on its way out.
func IsDraining(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || hasOneOf(drainingTaints, node)
}

// BearsRisk reports whether the node counts for guarantees: it is a machine, and not on its way out.
func BearsRisk(node *corev1.Node) bool { return !IsDraining(node) && !nodelabel.IsVirtual(node) }

// NamesNode reports whether a label's value is the node's own name.
func NamesNode(value string, node *corev1.Node) bool {
	return value == node.Name || value != "" && value == node.Labels[corev1.LabelHostname]
}

// NodeReady reports whether the node's kubelet says that it is ready.
func NodeReady(node *corev1.Node) bool { return readiness(node).Status == corev1.ConditionTrue }

// readiness returns the node's Ready condition, which is empty in a manifest.
func readiness(node *corev1.Node) corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == corev1.NodeReady {
			return node.Status.Conditions[i]
		}
	}
	return corev1.NodeCondition{}
}

// A Member is a node with what else is known of it. Pool and Type are nil where they are not.
type Member struct {
	*corev1.Node
	Pool *constraints.Pool
	Type *instancetype.InstanceType
	// Launching is set if the caller says that the node is on its way, and so keeps the time itself.
	Launching bool
	// Drivers, if set, lists by node the drivers that have published their devices in ResourceSlices.
	Drivers func() map[string][]string
}

// State returns where the node is in its life. It asks for the time only if the node seems to be starting.
func (m Member) State(now func() time.Time) NodeState {
	ready := readiness(m.Node)
	unready := ready.Status == corev1.ConditionFalse || hasOneOf(unreadyTaints, m.Node)
	young := func() bool {
		return !m.CreationTimestamp.IsZero() && now().Sub(m.CreationTimestamp.Time) < StartTimeout
	}
	switch {
	case nodelabel.IsVirtual(m.Node):
		return Virtual
	case IsDraining(m.Node):
		return Draining
	case m.Launching:
		return Starting
	case ready.Status == corev1.ConditionUnknown: // its kubelet has gone silent
		return NotReady
	case m.Labels[LabelInitialized] == "true":
	case m.isMarkedStarting() && (young() || (m.CreationTimestamp.IsZero() && m.Pool != nil)):
		return Starting
	case unready && young() && ready.LastTransitionTime.Sub(m.CreationTimestamp.Time) < firstReport:
		return Starting
	case !unready && m.lacksAccelerators() && young() && !m.hasPublished():
		return AwaitingDevices
	}
	switch {
	case unready:
		return NotReady
	case m.Spec.Unschedulable:
		return Cordoned
	}
	return Ready
}

func (m Member) isMarkedStarting() bool {
	_, registered := m.Labels[LabelRegistered]
	return registered || slices.ContainsFunc(m.Spec.Taints, func(taint corev1.Taint) bool { return isStartupTaint(taint, m.Pool) })
}

// hasPublished reports whether the node offers its type's devices to claims, and so may never report them as a resource.
func (m Member) hasPublished() bool {
	return m.Drivers != nil && slices.ContainsFunc(m.Type.Devices, func(d instancetype.Device) bool {
		return slices.Contains(m.Drivers()[m.Name], d.Driver)
	})
}

// networkVendor names the network interfaces, which many types have and few nodes turn on.
const networkVendor = "vpc.amazonaws.com"

// IsAccelerator reports whether a resource is a device other than a network interface.
func IsAccelerator(name corev1.ResourceName) bool {
	return units.IsExtended(name) && !strings.HasPrefix(string(name), networkVendor+"/")
}

func (m Member) lacksAccelerators() bool {
	if m.Type == nil {
		return false
	}
	for name, offered := range m.Type.Capacity {
		reported := m.Status.Allocatable[name]
		if reported.IsZero() && !offered.IsZero() && IsAccelerator(name) {
			return true
		}
	}
	return false
}

// Names returns those of the nodes.
func Names(nodes []*corev1.Node) []string {
	return lo.Map(nodes, func(node *corev1.Node, _ int) string { return node.Name })
}

// AvoidPrefix starts the keys of the PreferNoSchedule taints with which the loop has the scheduler avoid a node.
const AvoidPrefix = "nodepack/avoid-"

// IsAvoidMark reports whether a taint is one of those. It only ranks running nodes, and is no reason to buy one.
func IsAvoidMark(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule && strings.HasPrefix(taint.Key, AvoidPrefix)
}

// Platform returns what a pod that moves off the node must find on its next: the system, and what the node's pool keeps.
func (m Member) Platform() model.Platform {
	keeps := func(key string) bool { return m.Pool == nil || slices.Contains(m.Pool.Keeps, key) }
	p := model.Platform{OS: nodelabel.OS(m.Labels)}
	if keeps(corev1.LabelArchStable) {
		p.Arch = m.Arch()
	}
	if keeps(constraints.LabelCapacityType) {
		p.CapacityType = cmp.Or(nodelabel.CapacityType(m.Labels), instancetype.OnDemand)
	}
	return p
}

// Arch returns the node's architecture, or "" if neither its labels nor its type's say.
func (m Member) Arch() string {
	if arch := nodelabel.Arch(m.Labels); arch != "" || m.Type == nil {
		return arch
	}
	return nodelabel.Arch(m.Type.Labels)
}

// NewestMinor returns the newest minor version of Kubernetes that a node reports, or 0.
func NewestMinor(nodes []*corev1.Node) int {
	minor, last := 0, ""
	for _, node := range nodes {
		if reported := node.Status.NodeInfo.KubeletVersion; reported != last {
			last = reported
			if parsed, err := version.ParseGeneric(reported); err == nil {
				minor = max(minor, int(parsed.Minor()))
			}
		}
	}
	return minor
}
