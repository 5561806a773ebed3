package simulate

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack/provision"
)

// A Mode says who puts pods on new nodes.
type Mode int

const (
	// Unsteered leaves pods to the scheduler, as the controller does by default.
	Unsteered Mode = iota
	// Steered has the loop bind them to their planned nodes, and say which pods a scale-in takes.
	Steered
)

// Loop returns a new loop on this cluster, with the hooks and the defaults that the controller has in that mode.
// Its fields may be changed before it first runs. For [Steered], nodes register with [provision.HoldTaint] from now on.
func (c *Cluster) Loop(mode Mode) *provision.Loop {
	loop := &provision.Loop{
		Cluster: c, Catalog: c.config.Catalog, Now: c.Now, BillingPeriod: c.config.Day.BillingPeriod.Duration(),
		Taint: c.Taint, Evict: c.Evict, Restart: c.Restart, Disruption: c.Disruption, Deadlines: c.Deadlines,
	}
	loop.Options = append(loop.Options, c.config.Options...)
	if mode == Steered {
		c.RegisterWith(corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule})
		loop.Bind, loop.SetDeletionCost = c.Bind, c.SetDeletionCost
	} else {
		c.RegisterWith()
	}
	return loop
}
