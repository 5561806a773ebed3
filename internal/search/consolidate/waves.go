package consolidate

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

// schedule gives a step's moves their waves. Each wave keeps the budgets, and can bind while the pods of later ones are still
// where they were. Otherwise it would wait for them, and they for the budget, so the nodes of such pods stay.
func (c *state) schedule(t *trial) error {
	moves := c.stepOf(t).Moves
	waiting := lo.Map(moves, func(_ model.Move, i int) *model.Move { return &moves[i] })
	t.fillWaves(waiting, 0)
	// The plan itself vouches for one wave of evictions.
	if !slices.ContainsFunc(moves, func(m model.Move) bool { return m.Wave > 0 }) ||
		!slices.ContainsFunc(moves, func(m model.Move) bool { return dependsOnOthers(t.pods[m.Pod].next) }) {
		return nil
	}
	r, err := c.newRehearsal(t)
	if err != nil {
		return err
	}
	wave := 0
	for ; len(waiting) > 0; wave++ {
		due := r.oneByOne(waiting)
		if len(due) == 0 {
			if due = r.together(waiting); len(due) == 0 {
				break
			}
		}
		for _, m := range due {
			m.Wave = wave
			if m.Restart {
				r.Add(t.pods[m.Pod].next, m.From, -1)
			}
		}
		waiting = lo.Without(waiting, due...)
	}
	if t.nodes[0].mustGo {
		t.fillWaves(waiting, wave)
		return nil
	}
	for _, m := range waiting {
		t.block(t.pods[m.Pod].host, objectionf(keptBudget, "pod %s can only move together with more pods than their budgets allow", m.Pod))
	}
	return nil
}

func dependsOnOthers(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || cluster.SeesOtherPods(pod)
}

// fillWaves gives each move the first wave, from the given one on, that its budgets have room in.
func (t *trial) fillWaves(moves []*model.Move, first int) {
	var waves []cluster.Tally
	// next is, by budget, the first wave that is not full.
	next := map[*cluster.Budget]int{}
	for _, m := range moves {
		pod := t.pods[m.Pod]
		for i := max(next[pod.budget], next[pod.pace]); ; i++ {
			if i == len(waves) {
				waves = append(waves, cluster.Tally{})
			}
			if pod.charge(waves[i]) {
				m.Wave = first + i
				break
			}
			for _, b := range [...]*cluster.Budget{pod.budget, pod.pace} {
				if next[b] == i && !waves[i].HasRoom(b) {
					next[b]++
				}
			}
		}
	}
}

// charge counts the pod's eviction if its budgets have room for it, and reports whether they did.
func (t *tenant) charge(down cluster.Tally) bool {
	if !down.HasRoom(t.budget, t.pace) {
		return false
	}
	down.Take(t.budget)
	down.Take(t.pace)
	return true
}

// A rehearsal plays a trial's moves.
type rehearsal struct {
	*forecast.Rehearsal
	pods map[string]*tenant
}

// newRehearsal starts with the new nodes up, and each pod where it runs.
func (c *state) newRehearsal(t *trial) (*rehearsal, error) {
	req, err := c.requestWithNew(t, true)
	if err != nil {
		return nil, err
	}
	req.Lingering = nil
	view, err := c.Engine.Catalog.View(req, c.Engine.DeviceMatcher, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	r := &rehearsal{forecast.NewRehearsal(view), t.pods}
	for _, m := range t.step.Moves {
		r.Add(t.pods[m.Pod].next, m.From, 1)
	}
	c.keepZones(t, r)
	return r, nil
}

// keepZones has replicas that are alike trade places, so that as many as can stay in their zones. One that moves alone then upsets no spread.
func (c *state) keepZones(t *trial, r *rehearsal) {
	type likeness struct {
		class    int
		platform model.Platform
	}
	moves, zones := t.step.Moves, c.zonesWith(t.step)
	alike := lo.GroupBy(lo.Range(len(moves)), func(i int) likeness {
		pod := t.pods[moves[i].Pod]
		return likeness{r.Class(pod.next), c.rest.Keeps[pod.next]}
	})
	renamed := map[string]string{}
	for _, places := range alike {
		pods := lo.Map(places, func(i, _ int) model.Move { return moves[i] })
		for _, anywhere := range [...]bool{false, true} {
			places = slices.DeleteFunc(places, func(i int) bool {
				at := slices.IndexFunc(pods, func(m model.Move) bool { return anywhere || zones[m.From] == zones[moves[i].To] })
				if at >= 0 {
					renamed[moves[i].Pod] = pods[at].Pod
					moves[i].Pod, moves[i].From = pods[at].Pod, pods[at].From
					pods = slices.Delete(pods, at, at+1)
				}
				return at >= 0
			})
		}
	}
	rename := func(pod *string) { *pod = lo.ValueOr(renamed, *pod, *pod) }
	for _, packing := range t.step.Launch {
		for _, pods := range packing.Nodes {
			for i := range pods {
				rename(&pods[i])
			}
		}
	}
	for i := range t.step.Relaxed {
		rename(&t.step.Relaxed[i].Pod)
	}
}

// oneByOne makes as many of the moves as can each bind by itself and the budgets allow, and returns them.
func (r *rehearsal) oneByOne(waiting []*model.Move) []*model.Move {
	down := cluster.Tally{}
	return untilStuck(waiting, func(m *model.Move) bool {
		pod := r.pods[m.Pod]
		if !down.HasRoom(pod.budget, pod.pace) {
			return false
		}
		r.evict(m, 1)
		if !r.bind(m) {
			r.evict(m, -1)
			return false
		}
		return pod.charge(down)
	})
}

// together evicts all that the budgets allow before any binds, as pods that trade places need. It returns them if all then bind.
func (r *rehearsal) together(waiting []*model.Move) []*model.Move {
	down := cluster.Tally{}
	due := lo.Filter(waiting, func(m *model.Move, _ int) bool { return r.pods[m.Pod].charge(down) })
	for _, m := range due {
		r.evict(m, 1)
	}
	return lo.Ternary(len(untilStuck(due, r.bind)) == len(due), due, nil)
}

// evict takes a pod off its node, or with -1 puts it back. One that restarts stays until its wave is over.
func (r *rehearsal) evict(m *model.Move, n int) {
	if !m.Restart {
		r.Add(r.pods[m.Pod].next, m.From, -n)
	}
}

func (r *rehearsal) bind(m *model.Move) bool {
	passes := r.Passes(r.pods[m.Pod].next, m.To)
	if passes {
		r.Add(r.pods[m.Pod].next, m.To, 1)
	}
	return passes
}

// untilStuck tries the moves in turn, and again while that gets any further. It returns those that were made.
func untilStuck(moves []*model.Move, try func(*model.Move) bool) (made []*model.Move) {
	for {
		more, rest := lo.FilterReject(moves, func(m *model.Move, _ int) bool { return try(m) })
		if len(more) == 0 {
			return made
		}
		made, moves = append(made, more...), rest
	}
}
