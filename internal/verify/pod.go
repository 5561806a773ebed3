package verify

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/internal/model"
)

// A role says how a pod came to be in the cluster. Only pending pods are judged.
type role int

const (
	pending role = iota
	bound
	// expected is a DaemonSet's pod that does not exist yet.
	expected
)

type pod struct {
	object          *corev1.Pod
	name, namespace string
	role            role
	// refusal, if set, says why no node may take the pod.
	refusal string

	requests  amounts
	ports     []hostPort
	selection nodeaffinity.RequiredNodeAffinity
	platform  model.Platform
	disks     []disk

	devices       *deviceObjects
	deviceClaims  []deviceClaim
	claimsUnknown bool
	// turn is its place in the order of the plan under check.
	turn int

	spreads []spread
	// partners has a counter for each required affinity term.
	partners []*counter
	repels   []*repulsion
	seenBy   *observers
}

func (c *Cluster) readPod(object *corev1.Pod, role role) *pod {
	p := &pod{
		object: object, name: fullName(object), namespace: namespaceOf(object), role: role,
		ports: hostPorts(&object.Spec), selection: nodeaffinity.GetRequiredNodeAffinity(object),
	}
	if p.platform = c.in.Platforms[p.name]; object.Spec.OS != nil {
		p.platform.OS = string(object.Spec.OS.Name)
	}
	var legal bool
	if p.requests, legal = requestsOf(object, role == bound); !legal {
		p.refuse("it has a negative quantity")
	}
	if len(object.Spec.SchedulingGates) > 0 {
		p.refuse("it has scheduling gates")
	}
	if _, over := c.in.OverQuota[p.name]; over {
		p.refuse("it is over a quota")
	}
	if object.Spec.SchedulerName == "fargate-scheduler" || object.Labels["eks.amazonaws.com/fargate-profile"] != "" {
		p.refuse("Fargate runs it")
	}
	c.readDeviceClaims(p)
	c.readDisks(p)
	c.readTopology(p)
	return p
}

func (p *pod) refuse(why string) { p.refusal = cmp.Or(p.refusal, why) }

func (p *pod) selects(n *corev1.Node) bool {
	match, _ := p.selection.Match(n) // a malformed term matches nothing
	return match
}

func (p *pod) nodeTerms() []corev1.NodeSelectorTerm {
	affinity := p.object.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// nodeTests lists every test on a node label in the pod's selector and required affinity.
func (p *pod) nodeTests() []corev1.NodeSelectorRequirement {
	var tests []corev1.NodeSelectorRequirement
	for key, value := range p.object.Spec.NodeSelector {
		tests = append(tests, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	for _, term := range p.nodeTerms() {
		tests = append(tests, term.MatchExpressions...)
	}
	return tests
}

// mentions reports whether the pod has its own say on a label.
func (p *pod) mentions(key string) bool {
	return labelsOf(p.platform)[stableKey(key)] != "" || slices.ContainsFunc(p.nodeTests(), func(test corev1.NodeSelectorRequirement) bool {
		return stableKey(test.Key) == stableKey(key)
	})
}

// pinnedNode returns the node that the pod names, the way a DaemonSet's pod does.
func (p *pod) pinnedNode() string {
	for _, term := range p.nodeTerms() {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// untolerated returns the first taint that keeps the pod away.
func (p *pod) untolerated(taints []corev1.Taint) *corev1.Taint {
	for i, taint := range taints {
		if taint.Effect != corev1.TaintEffectNoSchedule && taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		if !slices.ContainsFunc(p.object.Spec.Tolerations, func(t corev1.Toleration) bool { return covers(t, taint) }) {
			return &taints[i]
		}
	}
	return nil
}

func covers(t corev1.Toleration, taint corev1.Taint) bool {
	if t.Effect != "" && t.Effect != taint.Effect || t.Key != "" && t.Key != taint.Key {
		return false
	}
	return t.Operator == corev1.TolerationOpExists ||
		(t.Operator == "" || t.Operator == corev1.TolerationOpEqual) && t.Value == taint.Value
}

const anyAddress = "0.0.0.0"

type hostPort struct {
	address  string
	protocol corev1.Protocol
	number   int32
}

func hostPorts(spec *corev1.PodSpec) []hostPort {
	var ports []hostPort
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.HostPort == 0 && spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(port.HostIP, anyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort})
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	return ports
}

func (a hostPort) clashes(b hostPort) bool {
	return a.number == b.number && a.protocol == b.protocol &&
		(a.address == b.address || a.address == anyAddress || b.address == anyAddress)
}
