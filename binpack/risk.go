package binpack

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
)

// A Domain is what fails as one.
type Domain string

// The domains.
const (
	DomainNode Domain = "node"
	DomainZone Domain = "zone"
)

// A Risk is what one failure would take from a cluster.
type Risk struct {
	// Replicated counts the workloads of several pods, and Single those of one, which the loss of its node always stops.
	Replicated int `json:"replicated"`
	Single     int `json:"single"`
	// Exposed lists by name the replicated workloads that one node or one zone would take down whole.
	Exposed []Exposure `json:"exposed"`
	// Node, Zone and SpotMarket are those with the largest share of the CPUs. Each is zero where there is none.
	Node       Share `json:"node,omitzero"`
	Zone       Share `json:"zone,omitzero"`
	SpotMarket Share `json:"spotMarket,omitzero"`
}

// An Exposure is a controller whose pods are all on one node, or all in one zone.
type Exposure struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      int    `json:"pods"`
	// Node is set if they are on one node. A new node is named by its packing and its place there, from 1, as in "node 2.1".
	Node string `json:"node,omitempty"`
	// Zone is set if they are in one zone.
	Zone string `json:"zone,omitempty"`
	// Remedy is the guarantee that would remove the risk. It is zero where none can: it was given already, or the pods all run.
	Remedy Guarantee `json:"remedy,omitzero"`
}

// A Share is the part of a cluster's CPUs that would fail together.
type Share struct {
	// Name is that of a node or a zone. A spot market is an instance type in a zone.
	Name string `json:"name"`
	// Fraction is from 0 to 1.
	Fraction float64 `json:"fraction"`
	// Remedy is as in an [Exposure].
	Remedy Guarantee `json:"remedy,omitzero"`
}

// soundMarketShare is the most that one spot market holds before a cap is suggested.
const soundMarketShare = 0.1

// Risk says what one failure would take from the cluster once plan, which was made for req, is carried out.
// For the cluster as it runs, pass an empty plan. It takes time linear in the pods, and does not search.
func (p *Packer) Risk(req Request, plan *Plan) (*Risk, error) {
	if plan == nil || slices.Contains(req.Pods, nil) || slices.Contains(req.Nodes, nil) {
		return nil, errors.New("the plan, a pod or a node is nil")
	}
	req = req.toPlace()
	req.Nodes = lo.Filter(req.Nodes, func(node *corev1.Node, _ int) bool { return cluster.BearsRisk(node) })
	req.Pods = req.snapshot().WithoutPlaceholders().Pods
	layout, pending := p.layoutOf(req), map[string]*corev1.Pod{}
	for _, pod := range req.Pods {
		if cluster.Pending(pod) {
			pending[cluster.Key(pod)] = pod
		}
	}
	place := func(pods []string, node string) {
		for _, name := range pods {
			if pod := pending[name]; pod != nil {
				layout.Place(pod, node)
			}
		}
	}
	for _, assignment := range plan.Existing {
		place(assignment.Pods, assignment.Node)
	}
	for i, packing := range plan.Packings {
		for j, node := range packing.Nodes {
			name := fmt.Sprintf("node %d.%d", i+1, j+1)
			layout.AddNode(riskNode(name, packing.OfferingKey, packing.Resources.Capacity.Cpu().MilliValue()/int64(len(packing.Nodes))))
			place(node.Pods, name)
		}
	}
	return p.assess(layout), nil
}

func (p *Packer) assess(layout *risk.Layout) *Risk {
	largest := func(group func(risk.Node) string, remedy Guarantee) Share {
		name, fraction := layout.Largest(group)
		if name == "" {
			remedy = Guarantee{}
		}
		return Share{Name: name, Fraction: math.Round(fraction*1e6) / 1e6, Remedy: remedy}
	}
	capMarkets := Guarantee{Kind: GuaranteeMaxShare, Keys: corev1.LabelInstanceTypeStable + "," + corev1.LabelTopologyZone, Fraction: soundMarketShare}
	r := &Risk{
		Node:       largest(func(n risk.Node) string { return n.Name }, Guarantee{Kind: GuaranteeSurvive, Domain: DomainNode}),
		Zone:       largest(func(n risk.Node) string { return n.Zone }, Guarantee{Kind: GuaranteeSurvive, Domain: DomainZone}),
		SpotMarket: largest(func(n risk.Node) string { return n.Market }, capMarkets),
	}
	if p.guarantees.survive != "" {
		r.Node.Remedy = Guarantee{}
	}
	if p.guarantees.survive == DomainZone {
		r.Zone.Remedy = Guarantee{}
	}
	if r.SpotMarket.Fraction <= soundMarketShare {
		r.SpotMarket.Remedy = Guarantee{}
	}
	exposures, replicated, single := layout.Exposures()
	r.Replicated, r.Single = replicated, single
	r.Exposed = each(exposures, func(e risk.Exposure) Exposure { return p.exposureOf(e, e.Planned > 0) })
	return r
}

func (p *Packer) exposureOf(e risk.Exposure, avoidable bool) Exposure {
	out := Exposure{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name, Pods: e.Pods, Node: e.Node, Zone: e.Zone}
	switch {
	case !avoidable || p.guarantees.spreadReplicas == DomainZone:
	case e.Node != "" && p.guarantees.spreadReplicas == "":
		out.Remedy = Guarantee{Kind: GuaranteeSpreadReplicas, Domain: DomainNode}
	case e.Zone != "":
		out.Remedy = Guarantee{Kind: GuaranteeSpreadReplicas, Domain: DomainZone}
	}
	return out
}

// layoutOf returns the running and launching nodes, with the pods that are bound to them.
func (p *Packer) layoutOf(req Request) *risk.Layout {
	layout := risk.NewLayout()
	for _, launch := range req.Launching {
		if node, err := p.Template(launch.Name, launch.NodeSpec); err == nil {
			layout.AddNode(riskNode(launch.Name, launch.OfferingKey, node.Status.Capacity.Cpu().MilliValue()))
		}
	}
	for _, node := range req.Nodes {
		key := OfferingKey(cluster.OfferingOf(node.Labels))
		layout.AddNode(riskNode(node.Name, key, cmp.Or(node.Status.Capacity.Cpu().MilliValue(), node.Status.Allocatable.Cpu().MilliValue())))
	}
	for _, pod := range req.Pods {
		layout.Place(pod, pod.Spec.NodeName)
	}
	return layout
}

func riskNode(name string, key OfferingKey, milliCPU int64) risk.Node {
	node := risk.Node{Name: name, Zone: key.Zone, MilliCPU: milliCPU}
	if key.CapacityType == instancetype.Spot {
		node.Market = strings.TrimSuffix(key.InstanceType+" in "+key.Zone, " in ")
	}
	return node
}
