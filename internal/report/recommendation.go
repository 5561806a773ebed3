package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/recommend"
)

// A Recommendation is the node groups that a plan's nodes are, and what other choices would cost.
type Recommendation struct {
	Groups []recommend.Group `json:"groups"`
	// Asked is the most groups that were wanted. The pods may need more.
	Asked int `json:"askedGroups"`
	// Costs are hourly, for each number of groups. FreeCost is that of any mix of types.
	Costs    []recommend.Cost `json:"groupCosts"`
	FreeCost float64          `json:"freeCost"`
	Levers   []Lever          `json:"levers,omitempty"`
	// Region and Cloud are the catalog's, where it tells them.
	Region string          `json:"-"`
	Cloud  nodelabel.Cloud `json:"-"`
}

// A Lever is a further change that would save money.
type Lever struct {
	Name string `json:"name"`
	Flag string `json:"flag"`
	// Cost is hourly, and nil if pods would be left out.
	Cost *float64 `json:"cost,omitempty"`
}

// tooFew is empty if the groups that were asked for will do.
func (r *Recommendation) tooFew() string {
	if r == nil || len(r.Costs) == 0 || r.Costs[0].Groups <= r.Asked {
		return ""
	}
	return fmt.Sprintf("--groups %d is too few: these pods need %d, for their accelerators, taints, labels or systems.", r.Asked, r.Costs[0].Groups)
}

// recommendationGrids returns the groups, the cost of each number of them, and the levers.
func (f *File) recommendationGrids() []*grid {
	if f.Recommendation == nil || len(f.Groups) == 0 {
		return nil
	}
	groups := newGrid("llllrrrrl", "GROUP", "INSTANCE TYPE", "CAPACITY", "ZONES", "MIN", "DESIRED", "MAX", "PER MONTH", "LABELS AND TAINTS")
	for _, g := range f.Groups {
		marks := append([]string{labels.Set(g.Labels).String(), g.OS}, lo.Map(g.Taints, func(t corev1.Taint, _ int) string { return t.ToString() })...)
		groups.add(g.Name, g.InstanceType, g.CapacityType, strings.Join(g.Zones, ","), strconv.Itoa(g.MinSize), strconv.Itoa(g.DesiredSize),
			strconv.Itoa(g.MaxSize), perMonth(g.Cost), strings.Join(lo.Compact(marks), " "))
	}
	costs := newGrid("lrrl", "GROUPS", "PER MONTH", "ONE MORE SAVES", "INSTANCE TYPES")
	if f.Today != nil && f.Today.Nodes > len(f.Today.Unpriced) {
		costs.add("today", perMonth(f.Today.Cost), "", "")
	}
	for i, c := range f.Costs {
		saves := ""
		if i+1 < len(f.Costs) {
			saves = perMonth(c.Cost - f.Costs[i+1].Cost)
		}
		costs.add(strconv.Itoa(c.Groups), perMonth(c.Cost), saves, strings.Join(c.InstanceTypes, ", "))
	}
	costs.add("any mix", perMonth(f.FreeCost), "", "")
	grids := []*grid{groups, costs}
	if len(f.Levers) > 0 {
		levers := newGrid("lrl", "A FURTHER LEVER", "SAVES A MONTH", "FLAG")
		for _, l := range f.Levers {
			saves := "leaves pods out"
			if l.Cost != nil {
				saves = lo.Ternary(*l.Cost < f.Cost, fmt.Sprintf("%s (%s)", perMonth(f.Cost-*l.Cost), percent(1-*l.Cost/f.Cost, 0)), "nothing")
			}
			levers.add(l.Name, saves, l.Flag)
		}
		grids = append(grids, levers)
	}
	return grids
}

// WriteEksctl writes the groups as an eksctl ClusterConfig.
func (r *Report) WriteEksctl(w io.Writer) error {
	type nodeGroup struct {
		Name              string            `json:"name"`
		InstanceType      string            `json:"instanceType"`
		Spot              bool              `json:"spot,omitempty"`
		AMIFamily         string            `json:"amiFamily,omitempty"`
		AvailabilityZones []string          `json:"availabilityZones,omitempty"`
		MinSize           int               `json:"minSize"`
		DesiredCapacity   int               `json:"desiredCapacity"`
		MaxSize           int               `json:"maxSize"`
		MaxPodsPerNode    int32             `json:"maxPodsPerNode,omitempty"`
		Labels            map[string]string `json:"labels,omitempty"`
		Taints            []corev1.Taint    `json:"taints,omitempty"`
	}
	groups := lo.Map(r.Recommendation.Groups, func(g recommend.Group, _ int) nodeGroup {
		return nodeGroup{
			g.Name, g.InstanceType, g.CapacityType == instancetype.Spot, lo.Ternary(g.OS == "", "", "WindowsServer2022CoreContainer"), g.Zones,
			g.MinSize, g.DesiredSize, g.MaxSize, g.MaxPods, g.Labels, g.Taints,
		}
	})
	return writeCommented(w, "Give your cluster's name, and then: eksctl create nodegroup -f FILE", struct {
		metav1.TypeMeta
		Metadata          map[string]string `json:"metadata"`
		ManagedNodeGroups []nodeGroup       `json:"managedNodeGroups"`
	}{
		metav1.TypeMeta{APIVersion: "eksctl.io/v1alpha5", Kind: "ClusterConfig"},
		map[string]string{"name": "my-cluster", "region": r.Recommendation.Region}, groups,
	})
}

// nodeClasses has each cloud's kind.
var nodeClasses = map[nodelabel.Cloud]map[string]string{
	nodelabel.AWS:   {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
	nodelabel.Azure: {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"},
	nodelabel.GCP:   {"group": "karpenter.k8s.gcp", "kind": "GCENodeClass", "name": "default"},
	"":              {"group": "example.com", "kind": "NodeClass", "name": "default"},
}

type nodePool struct {
	metav1.TypeMeta
	Metadata map[string]string `json:"metadata"`
	Spec     struct {
		Limits   map[string]int `json:"limits"`
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels,omitempty"`
			} `json:"metadata,omitzero"`
			Spec struct {
				NodeClassRef map[string]string                `json:"nodeClassRef"`
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
				Taints       []corev1.Taint                   `json:"taints,omitempty"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// WriteNodePools writes the groups as Karpenter's NodePools. Karpenter chooses among types and zones by itself, so the groups
// that are set up alike make one pool, which is limited to their greatest sizes.
func (r *Report) WriteNodePools(w io.Writer) error {
	alike := lo.PartitionBy(r.Recommendation.Groups, func(g recommend.Group) string { return fmt.Sprint(g.Pool, g.CapacityType, g.Labels) })
	for _, groups := range alike {
		g := groups[0]
		if lo.CountBy(alike, func(other []recommend.Group) bool { return other[0].Pool == g.Pool }) == 1 {
			g.Name = g.Pool
		}
		pool := nodePool{TypeMeta: metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"}, Metadata: map[string]string{"name": g.Name}}
		template := &pool.Spec.Template
		pool.Spec.Limits = map[string]int{"nodes": lo.SumBy(groups, func(g recommend.Group) int { return g.MaxSize })}
		template.Metadata.Labels = lo.Ternary(len(g.Labels) > 0, g.Labels, nil)
		template.Spec.NodeClassRef, template.Spec.Taints = nodeClasses[r.Recommendation.Cloud], g.Taints
		for _, required := range []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelInstanceTypeStable, Values: lo.Uniq(lo.Map(groups, func(g recommend.Group, _ int) string { return g.InstanceType }))},
			{Key: constraints.LabelCapacityType, Values: []string{g.CapacityType}},
			{Key: corev1.LabelTopologyZone, Values: lo.Uniq(lo.FlatMap(groups, func(g recommend.Group, _ int) []string { return g.Zones }))},
			{Key: corev1.LabelOSStable, Values: []string{g.OS}},
		} {
			if required.Operator = corev1.NodeSelectorOpIn; len(lo.Compact(required.Values)) > 0 {
				template.Spec.Requirements = append(template.Spec.Requirements, required)
			}
		}
		if err := writeCommented(w, "Name your own node class in nodeClassRef.", pool); err != nil {
			return err
		}
	}
	return nil
}

func writeCommented[T any](w io.Writer, comment string, value T) error {
	if _, err := fmt.Fprintf(w, "---\n# %s\n", comment); err != nil {
		return err
	}
	return writeYAML(w, value)
}
