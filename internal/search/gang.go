package search

import (
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A gang is a group that has pending members, as the search sees it.
type gang struct {
	*cluster.Gang
	// members names the pending ones, and needs is how many of them must be placed if any is.
	members  []string
	needs    int
	priority int32
	// hopeless says why it cannot be placed, whatever the room.
	hopeless string

	// A gang with a topology key has its domain fixed by bound members, or chooses one, or shares one node that may be new.
	isFixed, chooses, sharesNode bool
	fixed                        string
	// candidates are the domains that it may choose, with the most members that each could hold.
	candidates map[string]int
	// tried holds the domains that the current stage is done with. A gang that chooses none has the one domain "".
	tried map[string]bool

	nearest *failure
}

// A failure is an attempt in which a gang fell short.
type failure struct {
	choice
	placed int
	reason string
}

func newGang(members *cluster.Gang, d *domains) *gang {
	g := &gang{Gang: members, needs: members.Lacks(), tried: map[string]bool{}}
	for _, pod := range g.Pending {
		g.members = append(g.members, cluster.Key(pod))
	}
	if key := g.TopologyKey; key != "" {
		g.fixed, g.isFixed = d.ofMost(g.Bound, key)
		g.sharesNode = !g.isFixed && key == corev1.LabelHostname
		g.chooses = !g.isFixed && !g.sharesNode
	}
	if g.chooses {
		g.needs = max(g.needs, 1)
		g.candidates = d.candidatesFor(g)
	}
	switch {
	case g.Undefined:
		g.hopeless = "has no definition, so its minimum is not known"
	case len(g.Pending) < g.needs:
		g.hopeless = fmt.Sprintf("needs %d pods, and only %d exist", g.Minimum(), len(g.Pending)+len(g.Bound))
	case g.sharesNode && slices.ContainsFunc(g.Pending, needsPartner):
		g.hopeless = "must share one node, which is not supported together with required pod affinity"
	case g.chooses && len(g.candidates) == 0:
		g.hopeless = fmt.Sprintf("needs %d pods in one %s, but no node on offer has that label, and the running ones lack the room",
			g.Minimum(), g.TopologyKey)
	}
	return g
}

func needsPartner(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

// direct tells the members of a choice. Those beyond the minimum never go before other pods.
func (g *gang) direct(c choice, directions map[string]compile.Direction) {
	d := compile.Direction{Refused: c.refused, Rank: c.rank}
	switch {
	case g.isFixed:
		d.Key, d.Value = g.TopologyKey, g.fixed
	case c.hasDomain:
		d.Key, d.Value = g.TopologyKey, c.domain
	case g.sharesNode:
		d.SharesNode = g.Name
	}
	for i, pod := range g.members {
		if i == g.needs && c.rank != 0 {
			d.Rank = math.MinInt32
		}
		directions[pod] = d
	}
}

func (g *gang) placedIn(o *groupPlan) int {
	return lo.CountBy(g.members, func(pod string) bool { return o.left[pod] == nil })
}

// noteFailure keeps the attempt that came nearest. One that displaced other pods says little of the final plan.
func (g *gang) noteFailure(o *groupPlan, c choice) {
	placed := g.placedIn(o)
	if g.nearest != nil && (c.rank > 0 || placed <= g.nearest.placed) {
		return
	}
	first := slices.IndexFunc(g.members, func(pod string) bool { return o.left[pod] != nil })
	g.nearest = &failure{c, placed, fmt.Sprintf("pod %s has no place: %s", g.members[first], o.left[g.members[first]].Reason)}
}

func (g *gang) reason() string {
	if g.hopeless != "" {
		return fmt.Sprintf("its group %s %s", g.Name, g.hopeless)
	}
	within, running, where := "", "", ""
	if g.TopologyKey != "" {
		within = " in one " + g.TopologyKey
	}
	if len(g.Bound) > 0 {
		running = fmt.Sprintf(", has %d running", len(g.Bound))
	}
	if g.nearest.hasDomain {
		where = ", in " + g.nearest.domain
	}
	return fmt.Sprintf("its group %s needs %d pods%s%s, and only %d can be placed%s; %s",
		g.Name, g.Minimum(), within, running, g.nearest.placed, where, g.nearest.reason)
}
