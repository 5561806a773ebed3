package compile

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
)

// Input is one call's objects and settings.
type Input struct {
	cluster.Snapshot
	Settings
	// Abandoned, if set, reports that nobody waits any more. Compiling then ends with [context.Canceled], and expanding hurries.
	Abandoned func() bool
	reader    reader
}

// Settings say how to read the rules, and what to aim for.
type Settings struct {
	// KeepPreferences takes soft rules as required for a start, and Balanced eases those over hostnames.
	KeepPreferences, Balanced bool
	FewestNodes               bool
	MaxOptions                int
	DeviceMatcher             model.DeviceMatcher
	// MinNewNodes is, by pool, how many nodes to buy even if they stay empty, as far as the limits allow.
	MinNewNodes map[string]int
	// Directions are for the pending members of groups, by name.
	Directions map[string]Direction
	// SpreadOver lists, most important first, the labels of whose values none should hold over half of a controller's pods.
	SpreadOver []string
	// Apart lists, for each service that is to stay on several nodes or in several zones, the caps that see to it.
	Apart    map[cluster.Workload][]ReplicaCap
	NodeSize NodeSize
	Caps     []Cap
}

// A request is the input, read as far as can be without knowing the offers.
type request struct {
	*Input
	catalog *Catalog
	nodes   []*node
	// lost nodes only count against limits.
	lost []*node
	// reserved holds the reservations that are well formed.
	reserved  []reservation
	daemons   []*daemon
	workloads []*workload
	groups    []*group
	storage   *storage
	// replicaCounts is filled in once it is needed.
	replicaCounts map[controller]int
	// homes is filled in once it is needed.
	homes map[cluster.Workload]digest
	// standings is filled in once it is needed.
	standings []standing
	// The solver sees the first asked of the dims.
	dims  []dimension
	asked int
	// devices is nil for a request without device classes or claims. Their dims end the asked ones.
	devices        *device.Index
	firstDeviceDim int
	// selectors holds those of pending pods, and banners those of other pods' anti-affinity.
	selectors, banners *selectorIndex
	banKeys            map[*podSelector][]string
}

// A group is the pods of a workload whose labels the same selectors pick.
type group struct {
	*workload
	pods     []pending
	pickedBy []*podSelector
	bans     []ban
}

func (c *Catalog) read(in *Input) (*request, error) {
	r := &request{Input: in, catalog: c, banKeys: map[*podSelector][]string{}}
	namespaces, namespaceErr := indexed("namespaces", in.Namespaces, (*corev1.Namespace).GetName)
	r.selectors, r.banners = newSelectorIndex(namespaces), newSelectorIndex(namespaces)
	nodes, nodesByName, nodeErr := c.readNodes(in)
	daemons, daemonErr := c.readDaemons(in.DaemonSets)
	storage, storageErr := newStorage(in, c.lessons.Storage)
	if err := cmp.Or(namespaceErr, nodeErr, daemonErr, storageErr); err != nil {
		return nil, err
	}
	r.daemons, r.storage = daemons, storage
	r.lost, r.nodes = lo.FilterReject(nodes, func(n *node, _ int) bool { return in.Lost.Has(n.name) })
	for _, n := range r.lost {
		delete(nodesByName, n.name)
	}
	waiting, err := r.sortPods(in.Pods, nodesByName)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(in.abandoned(), r.readDevices(nodesByName)); err != nil {
		return nil, err
	}
	waiting = r.appendArrivals(waiting)
	r.readReservations()
	r.readBans(waiting)
	r.groupPods(waiting)
	for _, w := range whileWanted(in, r.workloads) {
		r.readWorkload(w)
	}
	for _, w := range whileWanted(in, r.workloads) {
		if w.fault == nil {
			r.splitByLabels(w)
		}
	}
	if len(r.groups)+len(r.reserved)+len(r.MinNewNodes) == 0 || in.abandoned() != nil {
		return r, in.abandoned()
	}
	return r, r.readResidents()
}

func (r *request) splitByLabels(w *workload) {
	if len(r.selectors.byKey)+len(r.banners.byKey) == 0 {
		r.groups = append(r.groups, &group{workload: w, pods: w.pods})
		return
	}
	var (
		pickedBy, bannedBy []*podSelector
		key, lastKey       []byte
		last               *group
	)
	index := map[string]*group{}
	for i, p := range whileWanted(r.Input, w.pods) {
		pickedBy, bannedBy = r.selectors.appendPicking(pickedBy[:0], p.Pod), r.banners.appendPicking(bannedBy[:0], p.Pod)
		key = appendInts(key[:0], len(pickedBy))
		for _, selectors := range [...][]*podSelector{pickedBy, bannedBy} {
			for _, s := range selectors {
				key = appendInts(key, s.id)
			}
		}
		if last == nil || string(key) != string(lastKey) {
			if last = index[string(key)]; last == nil {
				last = &group{workload: w, pickedBy: slices.Clone(pickedBy), bans: r.bansOf(bannedBy)}
				index[string(key)], r.groups = last, append(r.groups, last)
			}
			lastKey = append(lastKey[:0], key...)
		}
		if len(index) == 1 {
			last.pods = w.pods[: i+1 : i+1]
		} else {
			last.pods = append(last.pods, p)
		}
		for _, s := range pickedBy {
			s.pods++
		}
	}
}

func (in *Input) abandoned() error {
	if in.Abandoned != nil && in.Abandoned() {
		return context.Canceled
	}
	return nil
}

// whileWanted ranges over a list, and breaks off once the input is abandoned, which it stays.
// Whatever relies on the whole list having been seen must ask for itself first.
func whileWanted[T any](in *Input, list []T) iter.Seq2[int, T] {
	const pollEvery = 64
	return func(yield func(int, T) bool) {
		for i, item := range list {
			if i%pollEvery == 0 && in.abandoned() != nil || !yield(i, item) {
				return
			}
		}
	}
}
