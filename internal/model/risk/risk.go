// Package risk says what one failure would take from a cluster, in time linear in its pods. It does not search.
package risk

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A Node is what can fail, alone or with the others of its zone or market.
type Node struct {
	Name string
	// Zone is empty where it is not known. Market is set for a spot node only.
	Zone, Market string
	MilliCPU     int64
}

// A Layout knows where each workload's pods are.
type Layout struct {
	nodes     map[string]Node
	pods      map[string]*seat
	workloads map[cluster.Workload]*spread
}

type seat struct {
	workload cluster.Workload
	node     Node
}

// A spread counts a workload's pods. Its maps have no entry for a place without any.
type spread struct {
	pods, planned int
	nodes, zones  map[string]int
}

// NewLayout returns a layout with no nodes.
func NewLayout() *Layout {
	return &Layout{nodes: map[string]Node{}, pods: map[string]*seat{}, workloads: map[cluster.Workload]*spread{}}
}

// AddNode adds a node, or replaces the one of its name while that has no pods.
func (l *Layout) AddNode(node Node) { l.nodes[node.Name] = node }

// Place puts a pod on a node. It passes over pods that serve no workload there, and nodes that it does not know.
func (l *Layout) Place(pod *corev1.Pod, node string) {
	n, known := l.nodes[node]
	if !known || cluster.Finished(pod) || !cluster.NeedsPlace(pod) {
		return
	}
	s := &seat{cluster.ServiceOf(pod), n}
	if l.workloads[s.workload] == nil {
		l.workloads[s.workload] = &spread{nodes: map[string]int{}, zones: map[string]int{}}
	}
	l.pods[cluster.Key(pod)] = s
	l.workloads[s.workload].count(n, 1)
	if pod.Spec.NodeName == "" {
		l.workloads[s.workload].planned++
	}
}

func (s *spread) count(node Node, change int) {
	s.pods += change
	if s.nodes[node.Name] += change; s.nodes[node.Name] == 0 {
		delete(s.nodes, node.Name)
	}
	if s.zones[node.Zone] += change; s.zones[node.Zone] == 0 {
		delete(s.zones, node.Zone)
	}
}

// An Exposure is a workload of several pods that are all in one zone, or on one node.
type Exposure struct {
	cluster.Workload
	Pods int
	// Node is empty unless they are on one node, and Zone unless they are in one zone that is known.
	Node, Zone string
	// Planned counts the pods that do not run yet.
	Planned int
}

func (l *Layout) exposure(w cluster.Workload) (e Exposure, exposed bool) {
	s := l.workloads[w]
	e = Exposure{Workload: w, Pods: s.pods, Planned: s.planned, Node: onlyKey(s.nodes), Zone: onlyKey(s.zones)}
	return e, s.pods > 1 && e.Node+e.Zone != ""
}

func onlyKey(counts map[string]int) string {
	if len(counts) == 1 {
		for key := range counts {
			return key
		}
	}
	return ""
}

func sorted(exposures []Exposure) []Exposure {
	slices.SortFunc(exposures, func(a, b Exposure) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return exposures
}

// Exposures lists by name the workloads that one failure would take down whole, and counts those of several pods and of one.
func (l *Layout) Exposures() (exposures []Exposure, replicated, single int) {
	for w, s := range l.workloads {
		if s.pods < 2 {
			single++
			continue
		}
		replicated++
		if e, exposed := l.exposure(w); exposed {
			exposures = append(exposures, e)
		}
	}
	return sorted(exposures), replicated, single
}

// Move takes each pod, by "namespace/name", to another node. It returns the workloads that this gathers onto one node or into one zone.
func (l *Layout) Move(to map[string]string) (gathered []Exposure) {
	type spans struct{ nodes, zones int }
	before := map[cluster.Workload]spans{}
	for pod, node := range to {
		s := l.pods[pod]
		if s == nil {
			continue
		}
		if _, seen := before[s.workload]; !seen {
			was := l.workloads[s.workload]
			before[s.workload] = spans{len(was.nodes), len(was.zones) - min(1, was.zones[""])}
		}
		l.workloads[s.workload].count(s.node, -1)
		s.node = l.nodes[node]
		l.workloads[s.workload].count(s.node, 1)
	}
	for w, was := range before {
		if is, exposed := l.exposure(w); exposed && (is.Node != "" && was.nodes > 1 || is.Zone != "" && was.zones > 1) {
			gathered = append(gathered, is)
		}
	}
	return sorted(gathered)
}

// Largest returns the group of nodes with the most CPUs, and its share of all. Nodes for which group returns "" are in none.
func (l *Layout) Largest(group func(Node) string) (name string, share float64) {
	sums, total := map[string]int64{}, int64(0)
	for _, node := range l.nodes {
		sums[group(node)] += node.MilliCPU
		total += node.MilliCPU
	}
	var most int64
	for _, candidate := range slices.Sorted(maps.Keys(sums)) {
		if candidate != "" && sums[candidate] > most {
			name, most = candidate, sums[candidate]
		}
	}
	return name, float64(most) / float64(max(total, 1))
}
