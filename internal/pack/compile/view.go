package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A View is a cluster compiled as kube-scheduler reads it: with every preference, and with no rule that only a planner has.
type View struct {
	Workloads []Workload
	Counters  []solver.Counter
	Layouts   []solver.Layout
	// Nodes are the running and launching ones, by name.
	Nodes []*Host
	// Measures are the dimensions in which pending pods are reckoned: CPU, pods and devices.
	Measures []int
	// Minor is the newest minor version of Kubernetes that a node reports, or 0. The scheduler is no older.
	Minor int

	market *market
	offers map[int]*Host
}

// A Workload is the pending pods of one class and one controller.
type Workload struct {
	// Class has a set of targets for Allowed, and no Preferences.
	solver.Class
	Pods []*corev1.Pod
	Load Load
	// SoftTaints has, for each PreferNoSchedule taint that the pods do not tolerate, the targets without it.
	SoftTaints []bitset.Set
	// PreferredNodes and PreferredCounters are its preferred node affinity, and its soft spread, affinity and anti-affinity.
	PreferredNodes    []Weighted[bitset.Set]
	PreferredCounters []Weighted[int]
}

// A Weighted is something that pods prefer, and how much.
type Weighted[T any] struct {
	Term   T
	Weight int64
}

// A Host is a node before any pending pod is on it.
type Host struct {
	solver.Shape
	Target int
	// Name is empty for a node that is yet to be bought.
	Name        string
	Starting    bool
	Allocatable Compute
	Load        Load
}

// A reader is whom a request is compiled for.
type reader uint8

const (
	planner reader = iota
	// futureScheduler meets the nodes once they are up, and presentScheduler as they are.
	futureScheduler
	presentScheduler
)

// View compiles the same cluster and offers for the scheduler. Of the pending pods it keeps those named.
func (c *Compiled) View(pods func(name string) bool) (*View, error) {
	r := c.market.request
	return r.catalog.view(r.Snapshot, r.DeviceMatcher, c.market.table, futureScheduler, pods)
}

// View compiles a cluster for the scheduler, with nothing on offer. Of the pending pods it keeps those named.
func (c *Catalog) View(snapshot cluster.Snapshot, matcher model.DeviceMatcher, pods func(name string) bool) (*View, error) {
	return c.view(snapshot, matcher, &table{catalog: c}, futureScheduler, pods)
}

// ViewAsIs compiles a cluster for a scheduler that runs now, to which a node's state is no more than its taints.
func ViewAsIs(snapshot cluster.Snapshot) (*View, error) {
	c := &Catalog{keys: func() sets.Set[string] { return nil }}
	return c.view(snapshot, nil, &table{catalog: c}, presentScheduler, func(string) bool { return true })
}

func (c *Catalog) view(snapshot cluster.Snapshot, matcher model.DeviceMatcher, offers *table, reader reader, pods func(string) bool) (*View, error) {
	r, err := c.LearnFrom(&snapshot).read(&Input{Snapshot: snapshot, Settings: Settings{KeepPreferences: true, DeviceMatcher: matcher}, reader: reader})
	if err != nil || len(r.groups) == 0 {
		return &View{}, err
	}
	m := newMarket(r, offers, len(snapshot.Pods))
	v := &View{Counters: m.counters.forSolver(), Minor: cluster.NewestMinor(snapshot.Nodes), market: m, offers: map[int]*Host{}}
	byHostname, byZone := m.layouts.plain(corev1.LabelHostname), m.layouts.plain(corev1.LabelTopologyZone)
	m.sites, v.Layouts = m.layouts.findSites()
	m.findKinds()
	m.findRooms()
	for i := range m.classes {
		v.addWorkloads(&m.classes[i], pods)
	}
	for i := range r.nodes {
		v.Nodes = append(v.Nodes, v.existing(m.targets.offerCount()+i))
	}
	v.addDefaultSpread(byHostname, byZone)
	for d, dim := range r.dims[:r.asked] {
		if dim.resource == corev1.ResourceCPU || dim.resource == corev1.ResourcePods || units.IsExtended(dim.resource) || r.firstDeviceDim > 0 && d >= r.firstDeviceDim {
			v.Measures = append(v.Measures, d)
		}
	}
	return v, nil
}

// addWorkloads splits a class by controller, since a controller's pods arrive together and are spread by default.
func (v *View) addWorkloads(cl *class, wanted func(string) bool) {
	template := Workload{Class: cl.Class}
	template.Allowed, template.Count = v.market.masks[cl.mask], 0
	for _, w := range cl.wishes {
		switch targets := v.market.masks[w.mask]; {
		case w.counter != solver.NoCounter:
			template.PreferredCounters = append(template.PreferredCounters, Weighted[int]{w.counter, int64(w.weight)})
		case w.weight == taintWeight:
			template.SoftTaints = append(template.SoftTaints, targets)
		default:
			template.PreferredNodes = append(template.PreferredNodes, Weighted[bitset.Set]{targets, int64(w.weight)})
		}
	}
	for _, g := range cl.groups {
		template.Load = Load{g.requests.compute(), assumedRequests(g.pod)}
		index := map[controller]int{}
		for _, p := range g.pods {
			if !wanted(p.name) {
				continue
			}
			owner := controllerOf(p.Pod)
			if _, known := index[owner]; !known {
				index[owner], v.Workloads = len(v.Workloads), append(v.Workloads, template)
			}
			w := &v.Workloads[index[owner]]
			w.Pods, w.Count = append(w.Pods, p.Pod), w.Count+1
		}
	}
}

func (v *View) existing(target int) *Host {
	n := v.market.targets.node(target)
	h := &Host{Shape: v.market.nodeShape(target), Target: target, Name: n.name, Starting: n.starting}
	h.Allocatable = computeOf(func(name corev1.ResourceName) int64 { return units.Amount(name, n.allocatable[name]) })
	h.Load = v.loadOn(target, n.used, n.bound)
	return h
}

// Offer returns the node that an offer of the same compiled cluster gives.
func (v *View) Offer(offer *Offer) *Host {
	if h := v.offers[offer.ID]; h != nil {
		return h
	}
	m, room := v.market, v.market.newRoom()
	m.roomOf(offer.ID, room)
	k := m.kind(offer.ID)
	h := &Host{Shape: solver.Shape{Room: room[:m.request.asked], Site: k.site, Residents: k.residents}, Target: offer.ID}
	h.Allocatable = computeOf(func(name corev1.ResourceName) int64 {
		return m.request.catalog.allocatableOf(m.table.setupOf(offer.ID).pool, m.table.offers[offer.ID].machine, name)
	})
	h.Load = v.loadOn(offer.ID, m.newRoom(), nil)
	v.offers[offer.ID] = h
	return h
}

// loadOn sums a target's bound pods, which use so much, and the DaemonSet pods that it awaits.
func (v *View) loadOn(target int, used []int64, bound []*corev1.Pod) Load {
	r := v.market.request
	inDims := func(amounts []int64) Compute {
		return computeOf(func(name corev1.ResourceName) int64 { return amounts[slices.Index(r.dims, dimension{resource: name})] })
	}
	load := Load{Requested: inDims(used)}
	for _, pod := range bound {
		load.Add(Load{Assumed: assumedRequests(pod)})
	}
	for i, d := range r.daemons {
		if v.market.awaited[i].Has(target) {
			load.Add(Load{inDims(d.used), assumedRequests(d.pod)})
		}
	}
	return load
}
