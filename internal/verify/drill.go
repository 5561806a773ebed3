package verify

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// Whether some nodes can hold some pods is as hard as packing, so a drill does not decide it. It takes a placement from
// its own first fit or else from an adviser, and judges each pod there by the rules. Wrong advice can only fail a plan.

// A Domain is what fails as one.
type Domain string

// The domains.
const (
	Node Domain = "node"
	Zone Domain = "zone"
)

// of is empty for the zone of a node that has none.
func (d Domain) of(n *node) string {
	if d == Zone {
		return n.Labels[corev1.LabelTopologyZone]
	}
	return n.Name
}

// A Recovery says how a cluster would make up for lost pods.
type Recovery struct {
	// Successors are the pods that controllers would make in place of running ones, by name. Other pods come back as they are.
	Successors map[string]*corev1.Pod
	// Claims are the input's, with those that the successors would get.
	Claims []*corev1.PersistentVolumeClaim
	// Advisers are asked in turn, until one's advice places all pods.
	Advisers []Adviser
}

// An Adviser proposes nodes for a question's pending pods, in an order in which they can be bound. It may leave pods out.
type Adviser func(Question) []Binding

// A Question is a cluster that has pending pods and may buy nothing.
type Question struct {
	// Kept names the input's running and launching nodes that are still there. New are the plan's.
	Kept map[string]bool
	New  []model.Launch
	Pods []*corev1.Pod
	// Zones has, by name, the zone of each pending pod whose disk will have been made there.
	Zones map[string]string
	// First names the pods that earlier advice has left out, which should go before others of their priority.
	First []string
}

// A Binding puts a pod on a node.
type Binding struct{ Pod, Node string }

// A drill is the cluster after a plan, in which pods can be made to look for other nodes.
type drill struct {
	nodes []*node
	tally *tally
	free  map[*node]amounts
	// spare are pods that have no node.
	spare    []*pod
	specs    map[string]model.Spec
	advisers []Adviser
	// next holds, for each pod that would need another node, the pod that would look for it.
	next map[*pod]*pod
	// zones has the zone of each of those whose disk will have been made there.
	zones map[*pod]string
}

// Losses yields each node or zone in turn, with the pods that would have no place without it once the plan is carried out.
func (c *Cluster) Losses(plan model.Plan, domain Domain, r Recovery) (iter.Seq2[string, []string], error) {
	d, err := c.newDrill(plan, nil, r)
	if err != nil {
		return nil, err
	}
	return d.losses(domain, nil), nil
}

// newDrill reads the input again, since a cluster can take in no more pods once it has judged any.
func (c *Cluster) newDrill(plan model.Plan, spare []*corev1.Pod, r Recovery) (*drill, error) {
	in := c.in
	in.Evidence = c.evidence()
	in.Pods, in.Claims = slices.Concat(in.Pods, spare), r.Claims
	again, err := Read(in)
	if err != nil {
		return nil, err
	}
	d := &drill{nodes: again.nodesWith(plan), free: map[*node]amounts{}, specs: map[string]model.Spec{}, advisers: r.Advisers, next: map[*pod]*pod{}}
	d.zones = map[*pod]string{}
	launched := d.nodes[len(again.existing):]
	for _, packing := range plan.Packings {
		for range packing.Nodes {
			launched[0].isNew = false // a pool's defaults say what to buy, not what may run there later
			d.specs[launched[0].Name], launched = packing.Spec, launched[1:]
		}
	}
	dropPlaceholders(d.nodes, spare)
	for _, n := range slices.DeleteFunc(slices.Clone(d.nodes), isLeaving) {
		for _, p := range slices.Concat(n.residents, n.placed) {
			if successor := r.Successors[p.name]; p.role == pending && isMovable(p.object) {
				d.next[p] = p
			} else if p.role == bound && (successor != nil || isMovable(p.object)) {
				d.next[p] = again.readPod(cmp.Or(successor, boundTo(p.object, "")), pending)
			}
			if next := d.next[p]; next != nil && again.getsZonalDisk(p) {
				d.zones[next] = Zone.of(n)
			}
		}
	}
	isSpare := sets.New(spare...)
	d.spare = slices.DeleteFunc(slices.Clone(again.pending), func(p *pod) bool { return !isSpare.Has(p.object) })
	d.tally = again.newTally(d.nodes)
	for _, n := range d.nodes {
		d.free[n] = maps.Clone(n.allocatable)
		for _, p := range n.residents {
			d.free[n].take(p.requests, 1)
		}
		for _, p := range n.placed {
			d.count(p, n, 1)
		}
	}
	return d, nil
}

// dropPlaceholders takes away the pods of negative priority, if all others that may need room would preempt them.
func dropPlaceholders(nodes []*node, spare []*corev1.Pod) {
	givesWay := func(p *pod) bool {
		return p.role != expected && helpers.PodPriority(p.object) < 0 && isMovable(p.object)
	}
	waits := func(p *corev1.Pod) bool { return lo.FromPtr(p.Spec.PreemptionPolicy) == corev1.PreemptNever }
	for _, n := range nodes {
		for _, p := range slices.Concat(n.residents, n.placed) {
			if p.role != expected && !givesWay(p) && isMovable(p.object) && waits(p.object) {
				return
			}
		}
	}
	if lo.SomeBy(spare, func(p *corev1.Pod) bool { return waits(p) || helpers.PodPriority(p) < 0 }) {
		return
	}
	for _, n := range nodes {
		n.residents, n.placed = slices.DeleteFunc(slices.Clone(n.residents), givesWay), slices.DeleteFunc(slices.Clone(n.placed), givesWay)
	}
}

// getsZonalDisk reports whether the pod has a lasting claim whose volume will be made where the pod first runs.
func (c *Cluster) getsZonalDisk(p *pod) bool {
	return slices.ContainsFunc(p.object.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim == nil {
			return false
		}
		claim := c.claims[p.namespace+"/"+v.PersistentVolumeClaim.ClaimName]
		return claim != nil && claim.Spec.VolumeName == "" && !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	})
}

func (c *Cluster) nodesWith(plan model.Plan) []*node {
	l := c.layOut(plan, func(Rule, string, ...any) {})
	return slices.Concat(l.existing, slices.Concat(l.packings...))
}

// isLeaving reports whether the node is on its way out, or no machine. Its loss is then no risk, and it counts for no guarantee.
func isLeaving(n *node) bool { return isDraining(n.Node) || nodelabel.IsVirtual(n.Node) }

// isMovable reports whether the pod would need another node if it lost its own.
func isMovable(p *corev1.Pod) bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	ofNode := mirror || p.Annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] == "true"
	return !ofNode && p.DeletionTimestamp == nil && !isFinished(p) &&
		!slices.ContainsFunc(p.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" || owner.Kind == "Node" })
}

func boundTo(object *corev1.Pod, node string) *corev1.Pod {
	copied := *object
	copied.Spec.NodeName = node
	return &copied
}

func (a amounts) take(b amounts, times int64) {
	for name, amount := range b {
		a[name] -= times * amount
	}
}

func (d *drill) count(p *pod, n *node, change int) {
	d.tally.add(p, n, change)
	d.free[n].take(p.requests, int64(change))
}

// losses takes away each domain's nodes, looks for places for their pods, and puts all back.
func (d *drill) losses(domain Domain, exempt map[string]bool) iter.Seq2[string, []string] {
	all, groups := d.nodes, map[string][]*node{}
	for _, n := range all {
		if !nodelabel.IsVirtual(n.Node) {
			groups[domain.of(n)] = append(groups[domain.of(n)], n)
		}
	}
	return func(yield func(string, []string) bool) {
		for _, lost := range slices.Sorted(maps.Keys(groups)) {
			var homeless []*pod
			countAll := func(change int) {
				for _, n := range groups[lost] {
					for _, p := range slices.Concat(n.residents, n.placed) {
						d.tally.add(p, n, change)
						if change < 0 && d.next[p] != nil && !exempt[p.name] {
							homeless = append(homeless, d.next[p])
						}
					}
				}
			}
			countAll(-1)
			d.nodes = slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return domain.of(n) == lost })
			d.tally.over(d.nodes)
			stranded := d.rehome(homeless)
			countAll(1)
			if !yield(lost, stranded) {
				return
			}
		}
	}
}

// over changes the nodes whose domains a spread sees.
func (t *tally) over(nodes []*node) {
	t.nodes = nodes
	clear(t.domains)
}

// rehome returns the names of the pods for which no place was found. It leaves the drill as it was.
func (d *drill) rehome(pods []*pod) []string {
	slices.SortFunc(pods, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(helpers.PodPriority(b.object), helpers.PodPriority(a.object)),
			cmp.Compare(b.requests[corev1.ResourceCPU], a.requests[corev1.ResourceCPU]),
			cmp.Compare(b.requests[corev1.ResourceMemory], a.requests[corev1.ResourceMemory]), cmp.Compare(a.name, b.name))
	})
	stranded := d.attempt(pods, d.firstFit)
	var first []string
	for i, advise := range slices.Repeat(d.advisers, adviceRounds) {
		if len(stranded) == 0 || d.isHopeless(pods, stranded) || (i >= len(d.advisers) && len(stranded) > nearMiss(len(pods))) {
			break
		}
		q := d.question(pods)
		if i >= len(d.advisers) {
			q.First = first
		}
		advised := d.attempt(pods, d.following(advise(q)))
		if len(advised) < len(stranded) {
			stranded = advised
		}
		first = append(first, advised[:min(len(advised), nearMiss(len(pods)))]...)
	}
	return stranded
}

// adviceRounds is how often each adviser is asked after a near miss. A search that just fails often succeeds in another order.
const adviceRounds = 3

// nearMiss is how many of some pods may be left out in one.
func nearMiss(pods int) int { return 3 + pods/50 }

// isHopeless reports whether no advice could place all pods: they ask for more than is free in all,
// or no node would take any of the stranded ones even if it came first.
func (d *drill) isHopeless(pods []*pod, stranded []string) bool {
	short := amounts{}
	for _, p := range pods {
		short.add(p.requests)
	}
	for name, amount := range short {
		for _, n := range d.nodes {
			amount -= min(amount, max(0, d.free[n][name]))
		}
		if amount > 0 {
			return true
		}
	}
	return !slices.ContainsFunc(pods, func(p *pod) bool {
		_, left := slices.BinarySearch(stranded, p.name)
		return left && (len(p.partners)+len(p.spreads) > 0 || slices.ContainsFunc(d.nodes, func(n *node) bool { return d.admits(n, p) }))
	})
}

// A strategy tries to bind pods to nodes.
type strategy func(pods []*pod, bind func(*pod, *node) bool)

func (d *drill) following(advice []Binding) strategy {
	return func(pods []*pod, bind func(*pod, *node) bool) {
		nodes, waiting := nodesByName(d.nodes), map[string]*pod{}
		for _, p := range pods {
			waiting[p.name] = p
		}
		for _, binding := range advice {
			if p, n := waiting[binding.Pod], nodes[binding.Node]; p != nil && n != nil && bind(p, n) {
				delete(waiting, p.name)
			}
		}
	}
}

// firstFit goes round the nodes, from the one that took the last pod. It passes over a pod that is like the last that failed.
func (d *drill) firstFit(pods []*pod, bind func(*pod, *node) bool) {
	var failed *pod
	at := 0
	for _, p := range pods {
		if failed != nil && p.isLike(failed) && d.zones[p] == d.zones[failed] {
			continue
		}
		tried := 0
		for ; tried < len(d.nodes) && !bind(p, d.nodes[at]); tried++ {
			at = (at + 1) % len(d.nodes)
		}
		if tried == len(d.nodes) {
			failed = p
		}
	}
}

func (p *pod) isLike(other *pod) bool {
	return p.namespace == other.namespace && maps.Equal(p.object.Labels, other.object.Labels) &&
		reflect.DeepEqual(&p.object.Spec, &other.object.Spec)
}

// attempt lets a strategy bind pods where the rules allow, undoes that, and returns the pods that it left.
func (d *drill) attempt(pods []*pod, try strategy) (stranded []string) {
	homes, sharing := map[*pod]*node{}, false
	try(pods, func(p *pod, n *node) bool {
		if !d.admits(n, p) {
			return false
		}
		n.placed, homes[p] = append(n.placed, p), n
		sharing = sharing || len(p.object.Spec.ResourceClaims) > 0 || slices.ContainsFunc(p.disks, func(d disk) bool { return d.claim != "" })
		d.count(p, n, 1)
		return true
	})
	sound := true
	if sharing {
		refuse := func(Rule, string, ...any) { sound = false }
		checkSharedClaims(d.nodes, refuse)
		checkSharedDevices(d.nodes, refuse)
	}
	for _, p := range pods {
		n := homes[p]
		if n != nil {
			n.placed = n.placed[:len(n.placed)-1]
			d.count(p, n, -1)
		}
		if n == nil || !sound && len(p.disks)+len(p.object.Spec.ResourceClaims) > 0 {
			stranded = append(stranded, p.name)
		}
	}
	slices.Sort(stranded)
	return stranded
}

// admits asks what kube-scheduler would, with its own reading of spread.
func (d *drill) admits(n *node, p *pod) bool {
	if zone := d.zones[p]; zone != "" && zone != Zone.of(n) {
		return false
	}
	for name, amount := range p.requests {
		if amount > 0 && amount > d.free[n][name] {
			return false
		}
	}
	_, repelled := d.tally.repelled(p, n)
	admitted := !repelled
	refuse := func(Rule, string, ...any) { admitted = false }
	if d.tally.checkTurn(p, n, false, refuse); admitted {
		with := *n
		with.placed = append(slices.Clip(n.placed), p)
		checkNode(&with, refuse)
	}
	return admitted
}

func (d *drill) question(homeless []*pod) Question {
	q := Question{Kept: map[string]bool{}, Zones: map[string]string{}}
	for _, n := range d.nodes {
		if spec, isNew := d.specs[n.Name]; isNew {
			q.New = append(q.New, model.Launch{Name: n.Name, Spec: spec})
		} else {
			q.Kept[n.Name] = true
		}
		for _, p := range slices.Concat(n.residents, n.placed) {
			if p.role != expected {
				q.Pods = append(q.Pods, boundTo(p.object, n.Name))
			}
		}
	}
	for _, p := range homeless {
		q.Pods = append(q.Pods, p.object)
		if zone := d.zones[p]; zone != "" {
			q.Zones[p.name] = zone
		}
	}
	return q
}
