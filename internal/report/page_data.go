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
)

// pageData is what the page's script draws. Texts come ready to show, and what pods have in common is stored once.
type pageData struct {
	Workloads  []pageShare   `json:"workloads"`
	Namespaces []pageShare   `json:"namespaces"`
	Packings   []pagePacking `json:"packings"`
	Shapes     []pageShape   `json:"shapes"`
	Sizes      []pageSize    `json:"sizes"`
	Nodes      []pageNode    `json:"nodes"`
	Unplaced   []group       `json:"unplaced"`
	Relaxed    []group       `json:"relaxed"`
}

// A pair is cores and bytes of memory.
type pair [2]float64

func (a amounts) pair() pair { return pair{a[corev1.ResourceCPU], a[corev1.ResourceMemory]} }

type pageShare struct {
	Name      string  `json:"name"`
	Namespace string  `json:"namespace,omitempty"`
	Kind      string  `json:"kind,omitempty"`
	Pods      int     `json:"pods"`
	Share     float64 `json:"share"`
	PerMonth  string  `json:"perMonth"`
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
	Capacity pair   `json:"capacity"`
	Reserve  pair   `json:"reserve"`
	// Taken is by DaemonSets and, on an existing node, all pods that run there.
	Taken pair `json:"taken"`
}

type pageSize struct {
	Workload int    `json:"workload"`
	Requests pair   `json:"requests"`
	Text     string `json:"text"`
}

type pageNode struct {
	Name  string    `json:"name"`
	Shape int       `json:"shape"`
	Runs  []pageRun `json:"runs"`
}

// A pageRun is the pods of one workload and size on a node.
type pageRun struct {
	Size int      `json:"size"`
	Pods []string `json:"pods"`
}

func newPageData(r *Report, f *File, l *ledger) *pageData {
	d := &pageData{
		Workloads: pageShares(f.Cost, f.Workloads, func(w WorkloadShare) pageShare {
			return pageShare{Name: Safe(w.Namespace + "/" + w.Name), Namespace: Safe(w.Namespace), Kind: Safe(w.Kind), Pods: w.Pods, Share: w.Cost}
		}),
		Namespaces: pageShares(f.Cost, f.Namespaces, func(n NamespaceShare) pageShare {
			return pageShare{Name: Safe(n.Namespace), Pods: n.Pods, Share: n.Cost}
		}),
		Unplaced: safeGroups(f.unplacedGroups()),
		Relaxed:  safeGroups(f.relaxedGroups()),
	}
	addNode := d.nodeAdder(l)
	hour, month := costColumns(lo.Map(f.Packings, packingCost), f.Cost)
	for i, p := range f.Packings {
		usage := f.Usage[i]
		d.Packings = append(d.Packings, pagePacking{
			Nodes: p.NodeCount(), Pods: p.PodCount(), PerHour: hour[i], PerMonth: month[i],
			Resources: lo.Map(usage.notable(), func(name corev1.ResourceName, _ int) pageSplit {
				return pageSplit{Safe(string(name)), usage.mark(name), usage.Resources[name].parts(100, 0)}
			}),
		})
		d.Shapes = append(d.Shapes, newShape(p))
		for j, node := range p.Nodes {
			addNode(fmt.Sprintf("%d.%d", i+1, j+1), node.Pods)
		}
	}
	for i, shape := range existingShapes(r, l) {
		d.Shapes = append(d.Shapes, shape)
		addNode("", f.Existing[i].Pods)
	}
	return d
}

// pageShares turns the hourly costs that row puts in Share into fractions and monthly costs.
func pageShares[T any](total float64, items []T, row func(T) pageShare) []pageShare {
	rows := lo.Map(items, func(item T, _ int) pageShare { return row(item) })
	costs := lo.Map(rows, func(row pageShare, _ int) float64 { return row.Share })
	for i, monthly := range apportion(costs, total*hoursPerMonth, monthDecimals) {
		rows[i].Share, rows[i].PerMonth = round(ratio(costs[i], total), 4), money(monthly, monthDecimals)
	}
	return rows
}

func safeGroups(groups []group) []group {
	return lo.Map(groups, func(g group, _ int) group {
		return group{Safe(g.Cause), Safe(g.Reason), lo.Map(g.Pods, func(pod string, _ int) string { return Safe(pod) })}
	})
}

// nodeAdder returns a function that adds a node of the latest shape.
func (d *pageData) nodeAdder(l *ledger) func(name string, pods []string) {
	rank := make(map[*account]int, len(l.accounts))
	for i, a := range l.accounts {
		rank[a] = i
	}
	byContent, bySize := map[pageSize]int{}, map[*size]int{}
	indexOf := func(e entry) int {
		index, known := bySize[e.size]
		if !known {
			content := pageSize{rank[e.account], e.size.amounts.pair(), Safe(e.size.amounts.String())}
			if index, known = byContent[content]; !known {
				index = len(d.Sizes)
				d.Sizes = append(d.Sizes, content)
			}
			byContent[content], bySize[e.size] = index, index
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

func (s *pageShape) setCapacity(capacity, allocatable amounts) {
	s.Capacity = capacity.pair()
	for i, room := range allocatable.pair() {
		s.Reserve[i] = max(0, s.Capacity[i]-room)
	}
}

func newShape(p binpack.Packing) pageShape {
	perNode := func(list corev1.ResourceList) amounts { return amountsOf(list).per(p.NodeCount()) }
	options := lo.Map(lo.Drop(p.Options, 1), func(option binpack.InstanceTypeOption, _ int) string { return option.InstanceType })
	shape := pageShape{
		Name:    Safe(p.InstanceType),
		Place:   joinFacts(p.Zone, p.CapacityType),
		Detail:  joinFacts("pool "+p.Pool, labels.Set(p.Labels).String(), perHour(p.Price)+" an hour"),
		Options: Safe(strings.Join(options, ", ")),
		Taken:   perNode(p.Resources.DaemonSets).pair(),
	}
	shape.setCapacity(perNode(p.Resources.Capacity), perNode(p.Resources.Allocatable))
	return shape
}

// existingShapes returns a shape for each of the plan's existing nodes.
func existingShapes(r *Report, l *ledger) []pageShape {
	taken := lo.SliceToMap(r.Plan.Existing, func(a binpack.Assignment) (string, amounts) { return a.Node, amounts{} })
	for _, pod := range r.Request.Pods {
		if sum := taken[pod.Spec.NodeName]; sum != nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			sum.add(amountsOf(constraints.PodRequests(pod)))
		}
	}
	nodes := lo.KeyBy(r.Request.Nodes, func(node *corev1.Node) string { return node.Name })
	return lo.Map(r.Plan.Existing, func(a binpack.Assignment, _ int) pageShape {
		shape := pageShape{Name: Safe(a.Node), Place: "launching", Taken: taken[a.Node].pair()}
		shape.Taken[0], shape.Taken[1] = round(shape.Taken[0], 3), round(shape.Taken[1], 0) // the order of the pods must not show
		node := nodes[a.Node]
		if node == nil { // only the catalog knows its size, so it is drawn as large as its pods
			needed := amounts{}
			for _, pod := range a.Pods {
				needed.add(l.pods[pod].size.amounts)
			}
			shape.setCapacity(needed, needed)
			return shape
		}
		shape.Place = joinFacts("existing", node.Labels[corev1.LabelTopologyZone])
		shape.Detail = joinFacts(node.Labels[corev1.LabelInstanceTypeStable])
		// A Node that was written by hand may give only one of the two.
		shape.setCapacity(amountsOf(lo.Assign(node.Status.Allocatable, node.Status.Capacity)), amountsOf(lo.Assign(node.Status.Capacity, node.Status.Allocatable)))
		return shape
	})
}
