package compile

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// A token is something that a pod holds on its node and that other pods may not hold there: a host port or an inline disk.
type token struct {
	name string
	// scope is empty for a token that clashes with every other of its name.
	scope string
	// shared tokens of one scope do not clash.
	shared, disk bool
}

func (a token) clashes(b token) bool {
	return a.name == b.name && (a.scope == "" || b.scope == "" || a.scope == b.scope && !a.shared)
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
		t := token{name: "host port " + strconv.Itoa(int(number)) + "/" + string(cmp.Or(port.Protocol, corev1.ProtocolTCP))}
		if port.HostIP != "0.0.0.0" {
			t.scope = port.HostIP
		}
		tokens = append(tokens, t)
	}
	return tokens
}

func appendDisks(tokens []token, v *corev1.VolumeSource) []token {
	add := func(name string, readOnly bool) {
		t := token{name: "disk " + name, shared: readOnly, disk: true}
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

// tokenCounter returns the counter of the pods whose tokens clash with this one.
func (c *Compiled) tokenCounter(t token, held []token) int {
	self := slices.ContainsFunc(held, t.clashes)
	cause := CauseHostPorts
	if t.disk {
		cause = CauseVolumes
	}
	k, created := c.counter(counterKey{token: t, layout: c.plainLayout(corev1.LabelHostname), max: oneIf(self)}, t.name, cause)
	if created {
		c.tokenCounters[t.name] = append(c.tokenCounters[t.name], k)
	}
	return k
}

// appendTokenFeeds appends the counters that count a pod with these tokens.
func (c *Compiled) appendTokenFeeds(feeds []int, held []token) []int {
	for _, t := range held {
		for _, k := range c.tokenCounters[t.name] {
			if t.clashes(c.counters[k].token) && !slices.Contains(feeds, k) {
				feeds = append(feeds, k)
			}
		}
	}
	return feeds
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
