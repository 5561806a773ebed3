package simulate

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/instancetype"
)

func (c *Cluster) instances() []*machine {
	return lo.Filter(c.machines, func(m *machine, _ int) bool { return m.instance != nil })
}

func (c *Cluster) drift() {
	for _, m := range c.instances() {
		m.outdated = cmp.Or(m.outdated, c.now)
	}
}

func (c *Cluster) runShort(s Shortage) {
	c.shortages = append(c.shortages, s)
	for _, m := range c.instances() {
		if m.instance.CapacityType == instancetype.Spot && s.covers(m.instance.OfferingKey) {
			c.giveNotice(m)
		}
	}
}

func (c *Cluster) fail(f Failure) {
	victims := c.instances()
	switch pick := c.victims.Float64(); {
	case f.Node != "":
		victims = lo.Compact([]*machine{c.byName.machines[f.Node]})
	case f.Zone != "":
		c.outages = append(c.outages, f)
		victims = slices.DeleteFunc(victims, func(m *machine) bool { return m.instance.Zone != f.Zone })
	case len(victims) > 0:
		victims = victims[int(pick*float64(len(victims))):][:1]
	}
	befall := map[FailureKind]func(*machine){
		FailureLost: c.lose, FailureNotice: c.giveNotice, FailureSilent: c.silence,
		FailureUnhealthy: func(m *machine) { m.condemned = true },
	}[f.Kind]
	for _, m := range victims {
		befall(m)
	}
}

func (c *Cluster) giveNotice(m *machine) {
	if m.deadline.IsZero() {
		m.deadline = c.now.Add(noticePeriod)
		c.at(m.deadline, func() { c.lose(m) })
	}
}

func (c *Cluster) lose(m *machine) {
	if c.byName.machines[m.name] != m {
		return
	}
	killed := lo.CountBy(m.pods, func(p *pod) bool { return p.isRunning(c.now) && p.DeletionTimestamp == nil })
	c.count(func(r *Report, _ *Interval) { r.Killed += killed })
	c.removeMachine(m)
}

// silence does what the node controller and the taint manager do about a kubelet that has stopped.
func (c *Cluster) silence(m *machine) {
	if m.silent {
		return
	}
	m.silent = true
	if m.node == nil {
		return
	}
	node := c.editNode(m)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(c.now)}}
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	c.nodesChanged = c.now
	for _, p := range m.pods {
		c.setReady(p, false)
	}
	c.after(unreachableFor, func() {
		for _, p := range slices.Clone(m.pods) {
			if p.isRunning(c.now) {
				c.retryJob(p)
				c.deletePod(p)
			}
		}
	})
}

// editNode returns the Node's next version, to be changed.
func (c *Cluster) editNode(m *machine) *corev1.Node {
	next := *m.node
	next.Spec.Taints = slices.Clone(next.Spec.Taints)
	m.node = &next
	c.changed()
	return m.node
}
