package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// pageData is what the page's script draws. Texts come ready to show, and what pods have in common is stored once.
type pageData struct {
	Resources  []pageResource `json:"resources"`
	Workloads  []pageShare    `json:"workloads"`
	Namespaces []pageShare    `json:"namespaces"`
	Packings   []pagePacking  `json:"packings"`
	Shapes     []pageShape    `json:"shapes"`
	Sizes      []pageSize     `json:"sizes"`
	Nodes      []pageNode     `json:"nodes"`
	Unplaced   []group        `json:"unplaced"`
	// Exempt are the pods that a guarantee does not cover.
	Exempt  []group `json:"exempt"`
	Relaxed []group `json:"relaxed"`
}

// A pageResource has a bar. The first two are CPU and memory.
type pageResource struct {
	Name string `json:"name"`
	// Unit follows a figure, which is the amount divided by Scale.
	Unit  string  `json:"unit"`
	Scale float64 `json:"scale"`
	// Column is the title of a resource that has a bar in each node's row. The others have one in the chosen node only.
	Column string `json:"column"`
	name   corev1.ResourceName
}

// A vector has an amount for each of the page's resources.
type vector []float64

func (d *pageData) vector(a amounts) vector {
	// Rounding hides the order in which amounts were added.
	return lo.Map(d.Resources, func(r pageResource, _ int) float64 { return round(a[r.name], 3) })
}

// pageResources are CPU, memory, the GPUs that were bought, and whatever else placed pods request.
func pageResources(f *File) []pageResource {
	isGPU := func(name corev1.ResourceName) bool { return strings.Contains(string(name), "gpu") }
	wanted := amounts{}
	for _, w := range f.Workloads {
		if w.Unschedulable < w.Pods {
			wanted.add(amountsOf(w.Requests))
		}
	}
	for _, p := range f.Packings {
		wanted.add(lo.PickBy(amountsOf(p.Resources.Capacity), func(name corev1.ResourceName, n float64) bool { return isGPU(name) && n > 0 }))
	}
	delete(wanted, corev1.ResourcePods)
	resources := lo.Map(wanted.names(), func(name corev1.ResourceName, _ int) pageResource {
		r := pageResource{Name: Safe(string(name)), Scale: 1, name: name}
		if units.InBytes(name) {
			r.Unit, r.Scale = "Gi", 1<<30
		} else if isGPU(name) {
			r.Column = r.Name
		}
		return r
	})
	resources[0].Column, resources[1].Column = "CPU", "Memory"
	return resources
}

type pageShare struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Detail    string `json:"detail"`
	Share     string `json:"share"`
	PerMonth  string `json:"perMonth"`
	// Reason is that of a workload's first pod that is not placed.
	Reason string `json:"reason,omitempty"`
}

type pagePacking struct {
	Nodes     int         `json:"nodes"`
	Pods      int         `json:"pods"`
	PerHour   string      `json:"perHour"`
	PerMonth  string      `json:"perMonth"`
	Resources []pageSplit `json:"resources"`
}

type pageSplit struct {
	Name  string    `json:"name"`
	Mark  string    `json:"mark"`
	Parts []float64 `json:"parts"`
}

// A pageShape is a node without its new pods. The first shapes are those of the packings, in order.
type pageShape struct {
	Name     string `json:"name"`
	Place    string `json:"place"`
	Detail   string `json:"detail"`
	Options  string `json:"options,omitempty"`
	Capacity vector `json:"capacity"`
	Reserve  vector `json:"reserve"`
	// Taken is by the Residents: DaemonSets or, on an existing node, all pods that run there.
	Taken     vector   `json:"taken"`
	Residents []string `json:"residents,omitempty"`
}

type pageSize struct {
	Workload int    `json:"workload"`
	Requests vector `json:"requests"`
	Text     string `json:"text"`
}

type pageNode struct {
	Name  string    `json:"name"`
	Shape int       `json:"shape"`
	Runs  []pageRun `json:"runs"`
	// Idle is set for a running node that gets no pod, which only a search shows.
	Idle bool `json:"idle,omitempty"`
}

// A pageRun is the pods of one workload and size on a node.
type pageRun struct {
	Size int      `json:"size"`
	Pods []string `json:"pods"`
}

func newPageData(r *Report, f *File, l *ledger) *pageData {
	d := &pageData{Resources: pageResources(f), Unplaced: safeGroups(f.unplacedGroups())}
	d.Exempt, d.Relaxed = lo.FilterReject(safeGroups(f.relaxedGroups()), func(g group, _ int) bool { return g.Cause == string(binpack.RelaxedGuarantee) })
	billed := f.billed()
	d.addShares(billed)
	reasons := map[Workload]string{}
	for _, left := range slices.Backward(f.Unschedulable) {
		reasons[l.pods[left.Pod].account.Workload] = Safe(left.Reason)
	}
	for i, w := range billed.Workloads {
		d.Workloads[i].Reason = reasons[w.Workload]
	}
	addNode := d.nodeAdder(l, billed.Workloads)
	hour, month := f.packingCosts()
	for i, p := range f.Packings {
		usage := f.Usage[i]
		d.Packings = append(d.Packings, pagePacking{
			Nodes: p.NodeCount(), Pods: p.PodCount(), PerHour: hour[i], PerMonth: month[i],
			Resources: lo.Map(usage.notable(), func(name corev1.ResourceName, _ int) pageSplit {
				return pageSplit{Safe(string(name)), usage.mark(name), usage.Resources[name].parts(100, 0)}
			}),
		})
		d.Shapes = append(d.Shapes, d.newShape(p, f.Currency))
		for j, node := range p.Nodes {
			addNode(fmt.Sprintf("%d.%d", i+1, j+1), node.Pods)
		}
	}
	existing := slices.Clone(f.Existing)
	receiving := lo.Map(existing, func(a binpack.Assignment, _ int) string { return a.Node })
	for _, name := range slices.Sorted(slices.Values(lo.Without(cluster.Names(r.Request.Nodes), receiving...))) {
		existing = append(existing, binpack.Assignment{Node: name})
	}
	for i, shape := range d.existingShapes(r, l, existing) {
		d.Shapes = append(d.Shapes, shape)
		addNode("", existing[i].Pods)
		d.Nodes[len(d.Nodes)-1].Idle = i >= len(f.Existing)
	}
	return d
}

func (d *pageData) addShares(f *File) {
	draw := func(row shareRow, name string, details ...string) pageShare {
		share := pageShare{Name: Safe(name), Detail: Safe(strings.Join(lo.Compact(details), ", ")), PerMonth: row.instead}
		if row.instead == "" {
			share.Share, share.PerMonth = percent(row.share, 1), money(row.month, monthDecimals)
		}
		return share
	}
	workloads, namespaces := f.shareRows()
	for i, w := range f.Workloads {
		some := lo.Ternary(w.Unschedulable > 0 && w.Unschedulable < w.Pods, fmt.Sprint(w.Unschedulable, " ", notPlaced), "")
		runsAs := lo.Ternary(w.Occasional == w.Kind, "", w.Occasional)
		share := draw(workloads[i], w.Namespace+"/"+w.Name, w.Kind, runsAs, count(w.Pods, "pod"), some)
		share.Namespace, share.Kind = Safe(w.Namespace), Safe(w.Kind)
		d.Workloads = append(d.Workloads, share)
	}
	for _, row := range namespaces {
		d.Namespaces = append(d.Namespaces, draw(row, row.name, count(row.pods, "pod")))
	}
}

func safeNames(names []string) []string {
	return lo.Map(names, func(name string, _ int) string { return Safe(name) })
}

func safeGroups(groups []group) []group {
	return lo.Map(groups, func(g group, _ int) group {
		return group{Safe(g.Cause), Safe(g.Reason), safeNames(g.Pods)}
	})
}

// nodeAdder returns a function that adds a node of the latest shape.
func (d *pageData) nodeAdder(l *ledger, workloads []WorkloadShare) func(name string, pods []string) {
	rank := make(map[Workload]int, len(workloads))
	for i, w := range workloads {
		rank[w.Workload] = i
	}
	byContent, bySize := map[string]int{}, map[*size]int{}
	indexOf := func(e entry) int {
		index, known := bySize[e.size]
		if !known {
			content := pageSize{rank[e.account.Workload], d.vector(e.size.amounts), Safe(e.size.amounts.inFixedUnits())}
			key := fmt.Sprint(content)
			if index, known = byContent[key]; !known {
				index = len(d.Sizes)
				d.Sizes = append(d.Sizes, content)
			}
			byContent[key], bySize[e.size] = index, index
		}
		return index
	}
	return func(name string, pods []string) {
		members := map[int][]string{}
		for _, pod := range pods {
			index := indexOf(l.pods[pod])
			members[index] = append(members[index], Safe(pod))
		}
		runs := lo.MapToSlice(members, func(size int, pods []string) pageRun { return pageRun{size, pods} })
		slices.SortFunc(runs, func(a, b pageRun) int {
			return cmp.Or(cmp.Compare(d.Sizes[a.Size].Workload, d.Sizes[b.Size].Workload), cmp.Compare(a.Size, b.Size))
		})
		d.Nodes = append(d.Nodes, pageNode{Name: name, Shape: len(d.Shapes) - 1, Runs: runs})
	}
}

func joinFacts(facts ...string) string { return Safe(strings.Join(lo.Compact(facts), " · ")) }

func (d *pageData) setCapacity(s *pageShape, capacity, allocatable amounts) {
	s.Capacity = d.vector(capacity)
	s.Reserve = lo.Map(d.vector(allocatable), func(room float64, i int) float64 { return max(0, s.Capacity[i]-room) })
}

func (d *pageData) newShape(p binpack.Packing, currency string) pageShape {
	perNode := func(list corev1.ResourceList) amounts { return amountsOf(list).per(p.NodeCount()) }
	options := lo.Map(lo.Drop(p.Options, 1), func(option binpack.InstanceTypeOption, _ int) string { return option.InstanceType })
	shape := pageShape{
		Name:      Safe(p.InstanceType),
		Place:     joinFacts(p.Zone, p.CapacityType),
		Detail:    joinFacts("pool "+p.Pool, labels.Set(p.Labels).String(), strings.TrimSpace(perHour(p.Price)+" "+currency)+" an hour"),
		Options:   Safe(strings.Join(options, ", ")),
		Taken:     d.vector(perNode(p.Resources.DaemonSets)),
		Residents: safeNames(p.DaemonSets),
	}
	d.setCapacity(&shape, perNode(p.Resources.Capacity), perNode(p.Resources.Allocatable))
	return shape
}

// existingShapes returns a shape for each of the nodes.
func (d *pageData) existingShapes(r *Report, l *ledger, existing []binpack.Assignment) []pageShape {
	taken := lo.SliceToMap(existing, func(a binpack.Assignment) (string, amounts) { return a.Node, amounts{} })
	residents := map[string][]string{}
	for _, pod := range r.Request.Pods {
		if node := pod.Spec.NodeName; taken[node] != nil && !cluster.Finished(pod) {
			taken[node].add(amountsOf(constraints.PodRequests(pod)))
			residents[node] = append(residents[node], Safe(cluster.Key(pod)))
		}
	}
	nodes := lo.KeyBy(r.Request.Nodes, func(node *corev1.Node) string { return node.Name })
	return lo.Map(existing, func(a binpack.Assignment, _ int) pageShape {
		slices.Sort(residents[a.Node])
		shape := pageShape{Name: Safe(a.Node), Place: "launching", Taken: d.vector(taken[a.Node]), Residents: residents[a.Node]}
		node := nodes[a.Node]
		if node == nil { // only the catalog knows its size, so it is drawn as large as its pods
			needed := amounts{}
			for _, pod := range a.Pods {
				needed.add(l.pods[pod].size.amounts)
			}
			d.setCapacity(&shape, needed, needed)
			return shape
		}
		shape.Place = joinFacts("existing", node.Labels[corev1.LabelTopologyZone])
		shape.Detail = joinFacts(node.Labels[corev1.LabelInstanceTypeStable])
		// A Node that was written by hand may give only one of the two.
		capacity, allocatable := node.Status.Capacity, node.Status.Allocatable
		d.setCapacity(&shape, amountsOf(lo.Assign(allocatable, capacity)), amountsOf(lo.Assign(capacity, allocatable)))
		return shape
	})
}
