package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/model/units"
)

// stocks holds the devices of each target. It is nil if no pending pod asks for any.
type stocks struct {
	request *request
	list    []*device.Stock
	// index is by target.
	index []int32
	exact bool
}

// readDevices leaves a request without classes and claims as it is.
func (r *request) readDevices(nodes map[string]*node) (err error) {
	claims := func(pod *corev1.Pod) bool { return pod != nil && len(pod.Spec.ResourceClaims) > 0 }
	if len(r.Devices.Classes) == 0 && (r.DeviceMatcher == nil || !slices.ContainsFunc(r.Pods, claims)) {
		return nil
	}
	r.devices, err = device.NewIndex(r.Devices, r.DeviceMatcher, r.catalog.types, r.Pods, func(name string) bool {
		n := nodes[name]
		return n != nil && !n.closed && !n.cordoned && !n.allocatable.Pods().IsZero()
	})
	return err
}

// findStocks also gives the request its dimensions for devices, whose number depends on the offers.
func (r *request) findStocks(t *targets, awaited []bitset.Set) *stocks {
	if r.devices == nil || !slices.ContainsFunc(r.groups, func(g *group) bool { return g.devices != nil }) {
		return nil
	}
	s := &stocks{request: r, list: []*device.Stock{r.devices.NewStock(device.Host{})}, index: make([]int32, t.size)}
	var daemons []int
	for i, d := range r.daemons {
		if r.devices.Concerns(d.pod) {
			daemons = append(daemons, i)
		}
	}
	add := func(target int, host device.Host) {
		for _, i := range daemons {
			if awaited[i].Has(target) {
				host.Residents = append(slices.Clip(host.Residents), r.daemons[i].pod)
			}
		}
		s.index[target], s.list = int32(len(s.list)), append(s.list, r.devices.NewStock(host))
	}
	known, key := map[string]int32{}, []byte(nil)
	for offer, o := range t.table.offers {
		promised := r.catalog.types[o.machine].Devices
		if len(promised) == 0 {
			continue
		}
		key = appendInts(key[:0], o.machine)
		for _, i := range daemons {
			key = appendBool(key, awaited[i].Has(offer))
		}
		if s.index[offer] = known[string(key)]; s.index[offer] == 0 {
			add(offer, device.Host{Promised: promised})
			known[string(key)] = s.index[offer]
		}
	}
	for i, host := range r.hosts() {
		if len(host.Promised) > 0 || r.devices.Equipped(host.Name) {
			add(t.offerCount()+i, host)
		}
	}
	var dimensions int
	dimensions, s.exact = r.devices.Measure(s.list)
	r.setDeviceDims(dimensions)
	return s
}

func (r *request) hosts() []device.Host {
	given := make(map[string]*corev1.Node, len(r.Nodes))
	for _, n := range r.Nodes {
		given[n.Name] = n
	}
	hosts := make([]device.Host, len(r.nodes))
	for i, n := range r.nodes {
		hosts[i] = device.Host{Name: n.name, Promised: n.promised, Residents: n.bound}
		object := given[n.name]
		if object == nil {
			continue
		}
		if machine, known := r.catalog.byName[object.Annotations[unlaunched]]; known {
			hosts[i].Promised = r.catalog.types[machine].Devices
		} else {
			hosts[i].Reported = object.Status.Allocatable
		}
	}
	return hosts
}

// setDeviceDims puts them last among the dimensions that the solver sees, in place of any from an earlier table.
func (r *request) setDeviceDims(n int) {
	from, to := cmp.Or(r.firstDeviceDim, r.asked), r.asked
	dims := make([]dimension, n)
	for i := range dims {
		if dims[i].resource = "devices"; i > 0 {
			dims[i].resource = corev1.ResourceName(fmt.Sprintf("devices (sort %d)", i+1))
		}
	}
	r.dims, r.firstDeviceDim, r.asked = slices.Replace(r.dims, from, to, dims...), from, from+n
	zeros := make([]int64, n)
	for _, held := range r.nodes {
		held.used = slices.Replace(held.used, from, to, zeros...)
	}
	for _, d := range r.daemons {
		d.used = slices.Replace(d.used, from, to, zeros...)
	}
}

func (s *stocks) of(target int) *device.Stock { return s.list[s.index[target]] }

// fill sets a target's room for devices, and for the extended resources that they stand in for.
func (s *stocks) fill(target int, room []int64) {
	if s == nil {
		return
	}
	stock, r := s.of(target), s.request
	copy(room[r.firstDeviceDim:], stock.Room)
	for d := 0; d < r.firstDeviceDim && len(stock.Backed) > 0; d++ {
		if free, backed := stock.Backed[r.dims[d].resource]; backed {
			room[d] = free
		}
	}
}

// Cautious reports whether the problem forbids more than Kubernetes does, so that the solver's bound proves nothing.
func (c *Compiled) Cautious() bool {
	return c.market.targets.stocks != nil && !c.market.targets.stocks.exact
}

// demands is by pod.
func (r *request) demands() map[string]*device.Demand {
	demands := map[string]*device.Demand{}
	for _, g := range r.groups {
		for i := 0; g.devices != nil && i < len(g.pods); i++ {
			demands[g.pods[i].name] = g.devices
		}
	}
	return demands
}

// grantDevices lists what the placed pods claim, and counts it in the resources of the packings, which stand as their lots do.
func (c *Compiled) grantDevices(plan *model.Plan, lots []lot) {
	t := c.market.targets
	if t.stocks == nil {
		return
	}
	demands := c.market.request.demands()
	grant := func(stock *device.Stock, pods []string) device.Tally {
		total, counted := device.Tally{}, map[string]bool{}
		add := func(pod, claim string, u *device.Unit) {
			if u == nil {
				return
			}
			for name, count := range stock.Claimed(u) {
				if plan.Grants = append(plan.Grants, model.Grant{Pod: pod, Resource: name, Count: count, Claim: claim}); !counted[claim] {
					total[name] += count
				}
			}
			counted[claim] = claim != ""
		}
		for _, pod := range pods {
			if d := demands[pod]; d != nil {
				add(pod, "", d.Own)
				for _, shared := range d.Shared {
					add(pod, shared.Claim, shared.Unit)
				}
			}
		}
		return total
	}
	for _, assignment := range plan.Existing {
		shape, _ := c.shapeOf(assignment.Node)
		grant(t.stocks.of(c.targetOf[shape]), assignment.Pods)
	}
	for i := range plan.Packings {
		p := &plan.Packings[i]
		stock := t.stocks.of(lots[i].options[0])
		unlisted := stock.Total()
		maps.DeleteFunc(unlisted, func(name corev1.ResourceName, _ int64) bool { _, listed := p.Capacity[name]; return listed })
		addTally(p.Capacity, unlisted, len(p.Nodes))
		addTally(p.Allocatable, unlisted, len(p.Nodes))
		addTally(p.DaemonSets, stock.Held, len(p.Nodes))
		addTally(p.Pods, grant(stock, slices.Concat(p.Nodes...)), 1)
	}
	slices.SortFunc(plan.Grants, func(a, b model.Grant) int {
		return cmp.Or(strings.Compare(a.Pod, b.Pod), cmp.Compare(a.Resource, b.Resource), strings.Compare(a.Claim, b.Claim))
	})
}

func addTally(list corev1.ResourceList, tally device.Tally, n int) {
	for name, count := range tally {
		list[name] = units.Quantity(name, units.Amount(name, list[name])+times(count, n))
	}
}
