package compile

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// keepMinNodes adds a class without pods for each pool that must grow. Each of its members takes a pod's slot on a new node
// of its own, and ranks below every pod, so the solver buys those nodes and may fill them.
func (b *rulebook) keepMinNodes() {
	r, t := b.request, b.targets
	for _, p := range r.catalog.pools {
		if r.MinNewNodes[p.Name] <= 0 {
			continue
		}
		offers := t.usual().Keep(t.offersIn(p))
		about := text("the least size of the pool")
		one := []int{b.counters.add(counterKey{about: about, layout: b.layouts.plain(corev1.LabelHostname), max: 1}, model.CauseLimits, about)}
		b.classes = append(b.classes, class{mask: b.mask(offers), Class: solver.Class{
			Count: r.MinNewNodes[p.Name], Priority: math.MinInt32, Size: r.sizeOf(requests{corev1.ResourcePods: 1})[:r.asked], Owns: one, Feeds: one,
		}})
	}
}
