package forecast

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// rules turns all that pods say about other pods into counters, each a number of pods for every value of a node label.
type rules struct {
	// keys are node labels. The first is the hostname.
	keys []string
	// counterKeys gives each counter's place in keys.
	counterKeys []int

	counters map[string]counter
	// filed lists the classes by namespace and label. Either may be empty, for any.
	filed      map[[3]string][]*class
	namespaces map[string]labels.Set
}

type counter int

const hostnameKey = 0

// podRules are a class's ties to counters.
type podRules struct {
	// raises are the counters that count the class's pods.
	raises []counter
	// reads lists all counters in the fields below.
	reads []counter
	// avoids must be 0 where a pod goes, and needs must not be.
	avoids, needs      []counter
	spread, softSpread []spread
	likes              []liking
}

type spread struct {
	counter             counter
	maxSkew, minDomains int32
	// self is 1 if the pod counts itself.
	self int32
	// anyNode makes the nodes that the pod does not select form domains too.
	anyNode bool
}

// A liking is a preferred affinity, or with a negative weight a preferred anti-affinity.
type liking struct {
	counter counter
	weight  int32
}

// read ties the classes to counters. Only the first pending of them are ever scheduled.
func (r *rules) read(classes []*class, pending int, namespaces []*corev1.Namespace) {
	*r = rules{
		keys: []string{corev1.LabelHostname}, counters: map[string]counter{},
		filed: map[[3]string][]*class{}, namespaces: map[string]labels.Set{},
	}
	for _, namespace := range namespaces {
		r.namespaces[namespace.Name] = namespace.Labels
	}
	for _, c := range classes {
		for _, namespace := range [...]string{c.namespace, ""} {
			r.filed[[3]string{namespace}] = append(r.filed[[3]string{namespace}], c)
			for key, value := range c.pod.Labels {
				r.filed[[3]string{namespace, key, value}] = append(r.filed[[3]string{namespace, key, value}], c)
			}
		}
	}
	for i, c := range classes {
		r.readPorts(c)
		r.readAffinity(c, i < pending)
		if i < pending {
			r.readSpread(c)
		}
	}
	for _, c := range classes {
		r.readDefaultSpread(c)
		c.reads = slices.Concat(c.avoids, c.needs)
		for _, rule := range slices.Concat(c.spread, c.softSpread) {
			c.reads = append(c.reads, rule.counter)
		}
		for _, like := range c.likes {
			c.reads = append(c.reads, like.counter)
		}
	}
}

// counter returns the counter of a name and a node label, and whether it is new.
func (r *rules) counter(name, key string) (counter, bool) {
	id, known := r.counters[key+" "+name]
	if !known {
		if !slices.Contains(r.keys, key) {
			r.keys = append(r.keys, key)
		}
		id = counter(len(r.counterKeys))
		r.counters[key+" "+name], r.counterKeys = id, append(r.counterKeys, slices.Index(r.keys, key))
	}
	return id, !known
}

func (r *rules) readPorts(c *class) {
	for _, container := range c.pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort == 0 && c.pod.Spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				id, _ := r.counter(fmt.Sprint("port ", port.HostPort, port.Protocol == corev1.ProtocolUDP), corev1.LabelHostname)
				c.raises, c.avoids = append(c.raises, id), append(c.avoids, id)
			}
		}
	}
}

func (r *rules) readSpread(c *class) {
	for _, constraint := range c.pod.Spec.TopologySpreadConstraints {
		s := spread{maxSkew: max(constraint.MaxSkew, 1), counter: r.spreading(c, &corev1.PodAffinityTerm{
			LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys, TopologyKey: constraint.TopologyKey,
		})}
		if constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			c.softSpread = append(c.softSpread, s)
			continue
		}
		if slices.Contains(c.raises, s.counter) {
			s.self = 1
		}
		if constraint.MinDomains != nil {
			s.minDomains = *constraint.MinDomains
		}
		s.anyNode = constraint.NodeAffinityPolicy != nil && *constraint.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore
		c.spread = append(c.spread, s)
	}
}

// spreadByDefault are kinds of controller. A Deployment stands for its ReplicaSet in pods that were made from a manifest.
var spreadByDefault = []string{"ReplicaSet", "StatefulSet", "ReplicationController", "Deployment"}

// readDefaultSpread adds the soft rules that the scheduler gives to a controller's replicas if they have no spread of their own.
func (r *rules) readDefaultSpread(c *class) {
	controller := controllerOf(c.pod)
	kind, _, _ := strings.Cut(controller, "/")
	if len(c.pod.Spec.TopologySpreadConstraints) > 0 || !slices.Contains(spreadByDefault, kind) {
		return
	}
	name := "controller " + c.namespace + " " + controller
	add := func(key string, maxSkew int32) {
		if _, wanted := r.counters[key+" "+name]; (wanted || c.count > 0) && c.pod.DeletionTimestamp == nil {
			id, _ := r.counter(name, key)
			c.raises, c.softSpread = append(c.raises, id), append(c.softSpread, spread{counter: id, maxSkew: maxSkew})
		}
	}
	add(corev1.LabelHostname, 3)
	add(corev1.LabelTopologyZone, 5)
}

func (r *rules) readAffinity(c *class, pending bool) {
	affinity := c.pod.Spec.Affinity
	if affinity == nil {
		return
	}
	prefer := func(terms []corev1.WeightedPodAffinityTerm, sign int32) {
		for i := range terms {
			c.likes = append(c.likes, liking{r.counting(c, &terms[i].PodAffinityTerm), sign * terms[i].Weight})
		}
	}
	if a := affinity.PodAffinity; a != nil && pending {
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			c.needs = append(c.needs, r.counting(c, &a.RequiredDuringSchedulingIgnoredDuringExecution[i]))
		}
		prefer(a.PreferredDuringSchedulingIgnoredDuringExecution, 1)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			r.repel(c, &a.RequiredDuringSchedulingIgnoredDuringExecution[i])
		}
		if pending {
			prefer(a.PreferredDuringSchedulingIgnoredDuringExecution, -1)
		}
	}
}

// repel keeps the class from the pods that the term selects, and those from the class.
func (r *rules) repel(c *class, term *corev1.PodAffinityTerm) {
	name, selected := r.selection(c, term)
	if !slices.ContainsFunc(selected, func(other *class) bool { return other.count > 0 }) && c.count == 0 {
		return
	}
	c.avoids = append(c.avoids, r.counting(c, term))
	holders, isNew := r.counter("holders "+name, term.TopologyKey)
	c.raises = append(c.raises, holders)
	if isNew {
		for _, other := range selected {
			other.avoids = append(other.avoids, holders)
		}
	}
}

// counting returns the counter of the pods that a term of the class selects.
func (r *rules) counting(c *class, term *corev1.PodAffinityTerm) counter {
	name, selected := r.selection(c, term)
	return r.counterOf("selected "+name, term.TopologyKey, selected)
}

// spreading is counting for a spread, which passes over the pods that are stopping.
func (r *rules) spreading(c *class, term *corev1.PodAffinityTerm) counter {
	name, selected := r.selection(c, term)
	selected = slices.DeleteFunc(selected, func(other *class) bool { return other.pod.DeletionTimestamp != nil })
	return r.counterOf("spread "+name, term.TopologyKey, selected)
}

func (r *rules) counterOf(name, key string, selected []*class) counter {
	id, isNew := r.counter(name, key)
	if isNew {
		for _, other := range selected {
			other.raises = append(other.raises, id)
		}
	}
	return id
}

// selection returns the classes that a term of the class selects, and a name that equal terms share.
func (r *rules) selection(c *class, term *corev1.PodAffinityTerm) (name string, selected []*class) {
	if term.LabelSelector == nil {
		return "", nil
	}
	merged := term.LabelSelector.DeepCopy()
	merge := func(keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := c.pod.Labels[key]; ok {
				merged.MatchExpressions = append(merged.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	merge(term.MatchLabelKeys, metav1.LabelSelectorOpIn)
	merge(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	pods, podsErr := metav1.LabelSelectorAsSelector(merged)
	spaces, spacesErr := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	if podsErr != nil || spacesErr != nil {
		return "", nil
	}
	listed := term.Namespaces
	if len(listed) == 0 && term.NamespaceSelector == nil {
		listed = []string{c.namespace}
	}
	namespace := ""
	if len(listed) == 1 && term.NamespaceSelector == nil {
		namespace = listed[0]
	}
	candidates := r.filed[[3]string{namespace}]
	for key, value := range merged.MatchLabels {
		if fewer := r.filed[[3]string{namespace, key, value}]; len(fewer) < len(candidates) {
			candidates = fewer
		}
	}
	for _, other := range candidates {
		if (slices.Contains(listed, other.namespace) || spaces.Matches(r.namespaces[other.namespace])) && pods.Matches(labels.Set(other.pod.Labels)) {
			selected = append(selected, other)
		}
	}
	return fmt.Sprint(listed, term.NamespaceSelector != nil, spaces, " ", pods), selected
}
