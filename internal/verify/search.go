package verify

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// maxSearchPods keeps sets of pods within a small table.
const maxSearchPods = 10

// ErrTooHard is returned by a search that ran out of steps before it could decide.
var ErrTooHard = errors.New("the exhaustive search ran out of steps")

// PlaceMore tries every plan for a tiny input, and returns one that places more pods than the given one, or nil.
// No number of pods outweighs one of higher priority, and pods that the given plan relaxes may use Kubernetes' own
// reading of spread. So may one more kind of pod, if more of that kind are placed and no fewer of any other.
//
// Like [Cluster.Cheapest] it is an oracle for tests. Both leave out minValues and least option counts,
// buy no node without a pod, and give each new node all its old label names.
func (c *Cluster) PlaceMore(than model.Plan, steps int) (*model.Plan, error) {
	// The first search relaxes nobody.
	for gainer := -1; gainer < len(c.pending); gainer++ {
		s, err := c.newSearch(steps)
		if err != nil {
			return nil, err
		}
		s.needed, s.budget = s.worthOf(than)+1, math.Inf(1)
		s.anyCost = true
		if gainer >= 0 && !s.relaxFor(gainer, than) {
			continue
		}
		if found, err := s.run(); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// relaxFor lets a kind of pod gain on a plan by relaxing, and reports whether it could.
func (s *search) relaxFor(kind int, plan model.Plan) bool {
	placed, relaxed := map[int]int{}, map[int]bool{kind: true}
	for i, p := range s.pods {
		if slices.Contains(plan.Order, p.name) {
			placed[s.kind[i]]++
		}
		relaxed[s.kind[i]] = relaxed[s.kind[i]] || slices.Contains(relaxedSpreads(plan), p.name)
	}
	next := kind + placed[kind]
	if next >= len(s.pods) || s.kind[next] != kind {
		return false
	}
	placed[kind]++
	for i, p := range s.pods {
		if relaxed[s.kind[i]] && len(p.spreads) > 0 {
			s.relaxed[p] = true
		}
		if i-s.kind[i] < placed[s.kind[i]] {
			s.required |= 1 << i
		}
	}
	return len(s.relaxed) > 0
}

// Cheapest tries every plan for a tiny input in which no pod's spread is relaxed. It returns the cheapest
// that places as much as the given plan and costs no more, or nil.
func (c *Cluster) Cheapest(like model.Plan, steps int) (*model.Plan, error) {
	s, err := c.newSearch(steps)
	if err != nil {
		return nil, err
	}
	s.needed, s.budget = s.worthOf(like), like.Cost+priceStep
	return s.run()
}

// priceStep is the least saving that counts.
const priceStep = 1e-7

// A podSet has a bit for each of search.pods.
type podSet uint

// A search first splits the pods among nodes in every way, and then tries every way to buy the new nodes.
type search struct {
	*Cluster
	// relaxed pods get Kubernetes' own reading of spread, and required ones may not stay out.
	relaxed  map[*pod]bool
	required podSet
	steps    int
	// needed is the least worth of placed pods, and budget the cost to stay under.
	needed  int
	budget  float64
	anyCost bool
	found   *model.Plan

	// pods has equal pods side by side; kind is the index of the first of them.
	pods        []*pod
	kind, worth []int
	candidates  []*candidate
	// loads has the pods of each existing node, then of each new one.
	loads   []podSet
	choices map[podSet][]*candidate
	fitting map[[2]uint]bool
	tried   map[string]bool
}

func (c *Cluster) newSearch(steps int) (*search, error) {
	if len(c.pending) > maxSearchPods {
		return nil, fmt.Errorf("an exhaustive search takes %d pods at most, not %d", maxSearchPods, len(c.pending))
	}
	s := &search{
		Cluster: c, relaxed: map[*pod]bool{}, steps: steps, loads: make([]podSet, len(c.existing)),
		choices: map[podSet][]*candidate{}, fitting: map[[2]uint]bool{}, tried: map[string]bool{},
	}
	kinds, priorities := map[string][]*pod{}, map[int32]bool{}
	for _, p := range c.pending {
		var claims []string
		for _, d := range p.disks {
			if c.claims[d.claim] != nil {
				claims = append(claims, d.claim)
			}
		}
		description := fmt.Sprintf("%q %q %q %s", p.namespace, p.object.Labels, claims, &p.object.Spec)
		kinds[description], priorities[p.priority()] = append(kinds[description], p), true
	}
	ranks := slices.Sorted(maps.Keys(priorities))
	for _, description := range slices.Sorted(maps.Keys(kinds)) {
		first := len(s.pods)
		for _, p := range kinds[description] {
			worth := int(math.Pow(maxSearchPods+1, float64(slices.Index(ranks, p.priority()))))
			s.pods, s.kind, s.worth = append(s.pods, p), append(s.kind, first), append(s.worth, worth)
		}
	}
	s.listCandidates()
	return s, nil
}

// priority ranks a DaemonSet's pending pod first, as its room would be reserved if it did not exist yet.
func (p *pod) priority() int32 {
	if p.pinnedNode() != "" && slices.ContainsFunc(p.object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" }) {
		return math.MaxInt32
	}
	if p.object.Spec.Priority == nil {
		return 0
	}
	return *p.object.Spec.Priority
}

func (s *search) worthOf(plan model.Plan) int {
	total := 0
	for i, p := range s.pods {
		if slices.Contains(plan.Order, p.name) {
			total += s.worth[i]
		}
	}
	return total
}

func (s *search) run() (*model.Plan, error) {
	slack := -s.needed
	for _, worth := range s.worth {
		slack += worth
	}
	s.split(0, 0, slack)
	if s.steps < 0 {
		return nil, ErrTooHard
	}
	return s.found, nil
}

func (s *search) done() bool {
	s.steps--
	return s.steps < 0 || s.found != nil && s.anyCost
}

// split gives pod i each node from the given one on, a new node, or none. Slack is the worth that may still stay out.
// Equal pods take nodes in rising order, since swapping them changes nothing.
func (s *search) split(i, from, slack int) {
	if slack < 0 || s.done() || s.floor(len(s.existing)) >= s.budget {
		return
	}
	if i == len(s.pods) {
		s.buyAll()
		return
	}
	if s.kind[i] == i {
		from = 0
	}
	count := len(s.loads)
	for n := from; n <= count; n++ {
		if n == count {
			s.loads = append(s.loads, 0)
		}
		if s.loads[n] |= 1 << i; s.possible(n) {
			s.split(i+1, n, slack)
		}
		s.loads[n] &^= 1 << i
	}
	s.loads = s.loads[:count]
	if s.required&(1<<i) == 0 {
		s.split(i+1, math.MaxInt, slack-s.worth[i])
	}
}

// possible reports whether some node could hold load n.
func (s *search) possible(n int) bool {
	if n >= len(s.existing) {
		return len(s.choicesFor(s.loads[n])) > 0
	}
	key := [2]uint{uint(n), uint(s.loads[n])}
	fits, known := s.fitting[key]
	if !known {
		fits = s.holds(s.existing[n], s.loads[n])
		s.fitting[key] = fits
	}
	return fits
}

// holds applies the rules that no other node or pod can mend.
func (s *search) holds(empty *node, load podSet) bool {
	n := s.loaded(empty, load)
	if !passes(func(report reporter) { checkNode(n, report) }) {
		return false
	}
	t := s.newTally([]*node{n})
	for _, p := range n.placed {
		if _, broken := t.repelled(p, n); broken {
			return false
		}
		t.add(p, n, 1)
	}
	return !slices.ContainsFunc(n.placed, func(p *pod) bool { return t.hopeless(p, n, !s.relaxed[p]) })
}

func (s *search) loaded(empty *node, load podSet) *node {
	n := empty.emptied()
	for i, p := range s.pods {
		if load&(1<<i) != 0 {
			n.placed = append(n.placed, p)
		}
	}
	return n
}

// floor is the least that the new nodes from n on can cost.
func (s *search) floor(n int) float64 {
	total := 0.0
	for _, load := range s.loads[n:] {
		total += s.choicesFor(load)[0].price
	}
	return total
}

func passes(check func(reporter)) bool {
	sound := true
	check(func(Rule, string, ...any) { sound = false })
	return sound
}
