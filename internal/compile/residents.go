package compile

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/solver"
)

// A dimension is a resource, or the attach limit of a CSI driver.
type dimension struct {
	resource corev1.ResourceName
	driver   string
}

// unlimited is the room under an attach limit that is not set.
const unlimited = 1 << 40

// findDimensions lists what pending pods ask for, which is all that the solver sees, and then CPU and memory if none does.
func (r *request) findDimensions() {
	resources, drivers := map[corev1.ResourceName]bool{}, map[string]bool{}
	for _, g := range r.groups {
		for name := range g.requests {
			resources[name] = true
		}
		for _, v := range g.volumes {
			drivers[v.driver] = true
		}
	}
	var unasked []dimension
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if resources[name] {
			r.dims = append(r.dims, dimension{resource: name})
		} else {
			unasked = append(unasked, dimension{resource: name})
		}
		delete(resources, name)
	}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		r.dims = append(r.dims, dimension{resource: name})
	}
	for _, driver := range slices.Sorted(maps.Keys(drivers)) {
		if r.isLimited(driver) {
			r.dims = append(r.dims, dimension{driver: driver})
		}
	}
	r.asked, r.dims = len(r.dims), append(r.dims, unasked...)
}

func (r *request) isLimited(driver string) bool {
	for i := range r.catalog.types {
		if _, limited := r.catalog.types[i].VolumeLimits[driver]; limited {
			return true
		}
	}
	return slices.ContainsFunc(r.nodes, func(n *node) bool { _, limited := n.attachLimits[driver]; return limited })
}

func (r *request) attachDim(driver string) int {
	return slices.Index(r.dims, dimension{driver: driver})
}

func attachRoom(limits map[string]int32, driver string) int64 {
	if limit, limited := limits[driver]; limited {
		return int64(limit)
	}
	return unlimited
}

// sizeOf leaves out shared volumes, which count once for a node.
func (r *request) sizeOf(requests requests, volumes []*volume) []int64 {
	size := make([]int64, len(r.dims))
	for d, dim := range r.dims {
		size[d] = requests[dim.resource]
	}
	for _, v := range volumes {
		if d := r.attachDim(v.driver); d >= 0 && !v.isShared() {
			size[d]++
		}
	}
	return size
}

// occupants is what the pods on a node take and hold.
type occupants struct {
	used []int64
	// pickedBy, volumes and tokens have an entry for each pod that they apply to.
	pickedBy []*podSelector
	volumes  []*volume
	tokens   [][]token
}

// readResidents works out what the bound pods take and hold.
func (r *request) readResidents() error {
	r.findDimensions()
	wantsTokens := slices.ContainsFunc(r.groups, func(g *group) bool { return len(g.tokens) > 0 })
	wantsVolumes := slices.ContainsFunc(r.groups, func(g *group) bool { return len(g.volumes) > 0 })
	sizes := map[string][]int64{}
	var (
		key      []byte
		pickedBy []*podSelector
		volumes  []*volume
	)
	for _, n := range r.nodes {
		n.used = make([]int64, len(r.dims))
		for _, pod := range n.bound {
			key = appendRequests(key[:0], pod)
			size := sizes[string(key)]
			if size == nil {
				requests, err := requestsOf(pod)
				if err != nil {
					return fmt.Errorf("pod %q: %w", nameOf(&pod.ObjectMeta), err)
				}
				size = r.sizeOf(requests, nil)
				sizes[string(key)] = size
			}
			addTo(n.used, size)
			pickedBy = r.selectors.appendPicking(pickedBy[:0], pod)
			for _, s := range pickedBy {
				s.pods++
			}
			n.pickedBy = append(n.pickedBy, pickedBy...)
			if wantsVolumes {
				volumes = r.storage.appendVolumes(volumes[:0], pod)
				r.attach(&n.occupants, volumes)
			}
			if wantsTokens {
				if tokens := appendTokens(nil, &pod.Spec); tokens != nil {
					n.tokens = append(n.tokens, tokens)
				}
			}
		}
	}
	for _, d := range r.daemons {
		d.occupants = occupants{used: r.sizeOf(d.requests, nil), pickedBy: r.selectors.appendPicking(nil, d.pod), tokens: [][]token{appendTokens(nil, &d.pod.Spec)}}
		r.attach(&d.occupants, r.storage.appendVolumes(nil, d.pod))
	}
	return nil
}

func (r *request) attach(o *occupants, volumes []*volume) {
	for _, v := range volumes {
		if d := r.attachDim(v.driver); d >= 0 && !slices.Contains(o.volumes, v) {
			o.used[d]++
		}
		o.volumes = append(o.volumes, v)
	}
}

func addTo(total, amounts []int64) {
	for d, amount := range amounts {
		total[d] = plus(total[d], amount)
	}
}

// appendFeeds appends a counter for each time that the occupants feed it.
func (c *Compiled) appendFeeds(feeds []int, o *occupants, bans []ban) []int {
	for _, s := range o.pickedBy {
		feeds = append(feeds, s.counters...)
	}
	for _, v := range o.volumes {
		feeds = append(feeds, c.volumeCounters[v]...)
	}
	for _, tokens := range o.tokens {
		feeds = append(feeds, c.appendTokenFeeds(nil, tokens)...)
	}
	for _, b := range bans {
		if k, matters := c.banCounters[b]; matters {
			feeds = append(feeds, k)
		}
	}
	return feeds
}

// tenancy adds the daemons that await a target to its bound pods, and returns what all take and count for.
func (c *Compiled) tenancy(target int, bound *node) (used []int64, residents []solver.Count) {
	used = make([]int64, len(c.dims))
	var feeds []int
	if bound != nil {
		copy(used, bound.used)
		feeds = c.appendFeeds(nil, &bound.occupants, bound.bans)
	}
	for i, d := range c.daemons {
		if c.awaited[i].Has(target) {
			addTo(used, d.used)
			feeds = c.appendFeeds(feeds, &d.occupants, d.bans)
		}
	}
	slices.Sort(feeds)
	for i, k := range feeds {
		if i == 0 || k != feeds[i-1] {
			residents = append(residents, solver.Count{Of: k})
		}
		residents[len(residents)-1].N++
	}
	return used, residents
}
