package compile

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// tokensRule keeps pods whose tokens clash on different nodes.
var tokensRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte {
		tokens := appendTokens(nil, &pod.Spec)
		key = appendInts(key, len(tokens))
		for _, t := range tokens {
			key = appendStrings(key, t.name, t.scope)
		}
		return key
	},
	read: func(_ *request, w *workload) *fault {
		w.tokens = appendTokens(nil, &w.pod.Spec)
		return nil
	},
	observer: func(r *request) observer {
		if !slices.ContainsFunc(r.groups, func(g *group) bool { return len(g.tokens) > 0 }) {
			return nil
		}
		return func(o *occupants, pod *corev1.Pod) { o.marks = appendTokenMarks(o.marks, appendTokens(nil, &pod.Spec)) }
	},
	constrain: func(d *draft) {
		d.marks = appendTokenMarks(d.marks, d.tokens)
		for _, t := range d.tokens {
			rivals := t.rivals()
			self := slices.ContainsFunc(rivals, func(m mark) bool { return slices.Contains(d.marks, m) })
			key := counterKey{about: t, layout: d.layouts.plain(corev1.LabelHostname), max: oneIf(self)}
			d.own(d.counters.add(key, t.cause, t, rivals...))
		}
	},
}

// A token is something that a pod holds on its node and that other pods may not hold there: a host port, an inline disk,
// or one of two ways to count the same devices.
type token struct {
	name string
	// scope is empty for a token that clashes with every other of its name.
	scope string
	// shared tokens of one scope do not clash.
	shared bool
	// rival, if set, is the only scope that it clashes with.
	rival string
	cause model.Cause
}

// anyScope is the scope of the mark that every holder of a name bears.
const anyScope = "\x00any"

func (t token) String() string { return t.name }

func (t token) inScope(scope string) token { return token{name: t.name, scope: scope} }

// rivals returns the marks of the pods whose tokens clash with this one. No pod bears two of them.
func (t token) rivals() []mark {
	switch {
	case t.scope == "":
		return []mark{t.inScope(anyScope)}
	case t.rival != "":
		return []mark{t.inScope(t.rival)}
	case t.shared:
		return []mark{t.inScope("")}
	default:
		return []mark{t.inScope(""), t.inScope(t.scope)}
	}
}

// appendTokenMarks appends the marks of a pod with these tokens.
func appendTokenMarks(marks []mark, held []token) []mark {
	start := len(marks)
	for _, t := range held {
		if slices.ContainsFunc(held, func(other token) bool { return other.name == t.name && other.scope == "" }) {
			t.scope = ""
		}
		for _, m := range [...]mark{t.inScope(t.scope), t.inScope(anyScope)} {
			if !slices.Contains(marks[start:], m) {
				marks = append(marks, m)
			}
		}
	}
	return marks
}

// appendTokens appends what a pod holds.
func appendTokens(tokens []token, spec *corev1.PodSpec) []token {
	for i := range spec.Containers {
		tokens = appendPorts(tokens, &spec.Containers[i], spec.HostNetwork)
	}
	for i := range spec.InitContainers {
		if isSidecar(&spec.InitContainers[i]) {
			tokens = appendPorts(tokens, &spec.InitContainers[i], spec.HostNetwork)
		}
	}
	for i := range spec.Volumes {
		tokens = appendDisks(tokens, &spec.Volumes[i].VolumeSource)
	}
	return appendNeuron(tokens, spec)
}

// appendNeuron parts the pods that take whole Neuron devices from those that take single cores.
// Both resources count the same hardware, and the scheduler would hand it out twice.
func appendNeuron(tokens []token, spec *corev1.PodSpec) []token {
	const devices, cores = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
	for _, names := range [...][2]corev1.ResourceName{{devices, cores}, {cores, devices}} {
		for i := range spec.Containers {
			if r := &spec.Containers[i].Resources; lo.HasKey(r.Requests, names[0]) || lo.HasKey(r.Limits, names[0]) {
				tokens = append(tokens, token{name: "use of Neuron devices", scope: string(names[0]), rival: string(names[1]), cause: model.CauseResources})
				break
			}
		}
	}
	return tokens
}

func appendPorts(tokens []token, c *corev1.Container, hostNetwork bool) []token {
	for i := range c.Ports {
		port := &c.Ports[i]
		number := port.HostPort
		if number == 0 && hostNetwork {
			number = port.ContainerPort
		}
		if number <= 0 {
			continue
		}
		t := token{cause: model.CauseHostPorts, name: "host port " + strconv.Itoa(int(number)) + "/" + string(cmp.Or(port.Protocol, corev1.ProtocolTCP))}
		if port.HostIP != "0.0.0.0" {
			t.scope = port.HostIP
		}
		tokens = append(tokens, t)
	}
	return tokens
}

func appendDisks(tokens []token, v *corev1.VolumeSource) []token {
	add := func(name string, readOnly bool) {
		t := token{name: "disk " + name, shared: readOnly, cause: model.CauseVolumes}
		if readOnly {
			t.scope = "read-only"
		}
		tokens = append(tokens, t)
	}
	switch {
	case v.AWSElasticBlockStore != nil:
		add("awsElasticBlockStore "+v.AWSElasticBlockStore.VolumeID, false)
	case v.GCEPersistentDisk != nil:
		add("gcePersistentDisk "+v.GCEPersistentDisk.PDName, v.GCEPersistentDisk.ReadOnly)
	case v.ISCSI != nil:
		add("iscsi "+v.ISCSI.IQN, v.ISCSI.ReadOnly)
	case v.RBD != nil:
		for _, monitor := range v.RBD.CephMonitors {
			add("rbd "+cmp.Or(v.RBD.RBDPool, "rbd")+"/"+v.RBD.RBDImage+" at "+monitor, v.RBD.ReadOnly)
		}
	}
	return tokens
}
