package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

const groupAutoMode = "eks.amazonaws.com"

type ec2Class struct {
	customResource
	Spec   nodeclass.EC2Spec   `json:"spec"`
	Status nodeclass.EC2Status `json:"status"`
}

type autoModeClass struct {
	customResource
	Spec   nodeclass.AutoModeSpec `json:"spec"`
	Status nodeclass.EC2Status    `json:"status"`
}

type aksClass struct {
	customResource
	Spec nodeclass.AKSSpec `json:"spec"`
}

type nodeOverlay struct {
	customResource
	Spec   nodeclass.Overlay `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type classRef struct {
	typeMeta
	Group string `json:"group"`
	Name  string `json:"name"`
}

// classOf returns the class that a pool refers to. Older versions may leave out its kind.
func (s *supply) classOf(ref classRef) (*nodeclass.Class, error) {
	var e *entry
	for _, kind := range []string{"EC2NodeClass", "AKSNodeClass", "AWSNodeTemplate", "NodeClass"} {
		if ref.Kind == "" || ref.Kind == kind {
			e = cmp.Or(e, s.byName[Workload{Kind: kind, Name: ref.Name}])
		}
	}
	group := cmp.Or(ref.Group, ref.group())
	s.warnOfPrices(group)
	if e == nil {
		// Auto Mode makes its default class itself.
		autoMode := group == groupAutoMode
		if ref.Name != "" && group != groupKwok && (!autoMode || ref.Name != "default") {
			s.warnings.add(warnNoClass, cmp.Or(ref.Kind, "node class")+" "+ref.Name)
		}
		if autoMode {
			return new(nodeclass.AutoModeSpec).Class(nodeclass.EC2Status{})
		}
		return &nodeclass.Class{}, nil
	}
	class, err := &nodeclass.Class{}, error(nil)
	switch o := e.value.(type) {
	case *ec2Class:
		class, err = o.Spec.Class(o.Status)
	case *autoModeClass:
		class, err = o.Spec.Class(o.Status)
	case *aksClass:
		class, err = o.Spec.Class()
		if !s.onAKS {
			s.onAKS, s.catalog = true, nodeclass.WithAKSLabels(s.catalog)
		}
	}
	if err != nil {
		return nil, e.errorf("spec.%w", err)
	}
	s.warnOfUnmodelled(e, class)
	return class, nil
}

// cloudOf is by the API group of a node class.
var cloudOf = map[string]nodelabel.Cloud{
	"karpenter.k8s.aws": nodelabel.AWS, groupAutoMode: nodelabel.AWS, "karpenter.azure.com": nodelabel.Azure, "karpenter.k8s.gcp": nodelabel.GCP,
}

// groupKwok is that of Karpenter's provider for tests, whose classes say nothing of a node's size.
const groupKwok = "karpenter.kwok.sh"

// warnOfPrices notices a class whose nodes do not cost what the catalog says.
func (s *supply) warnOfPrices(group string) {
	if clouds := cluster.Clouds(s.catalog); cloudOf[group] != "" && len(clouds) > 0 && !slices.Contains(clouds, cloudOf[group]) {
		s.warnings.add(warnOtherCloud, group+" (the catalog is another cloud's; see nodepack catalog import)")
	}
	if group == groupAutoMode {
		s.warnings.add(warnNotModelled, "EKS Auto Mode (its fee for each node, on top of the EC2 price)")
	}
}

func (s *supply) warnOfUnmodelled(e *entry, class *nodeclass.Class) {
	for _, field := range class.Unmodelled {
		s.warnings.add(warnNotModelled, fmt.Sprintf("%s (%s)", e.id, field))
	}
}

// setUp applies a class to a pool, with the kubelet's settings that older versions keep in the pool.
func (s *supply) setUp(pool *constraints.Pool, class *nodeclass.Class, kubelet nodeclass.Kubelet) {
	limitsZones := slices.ContainsFunc(pool.Requirements, func(r constraints.Requirement) bool { return r.Key == corev1.LabelTopologyZone })
	if class.SelectsSubnets && len(class.Zones) == 0 && !limitsZones {
		s.warnings.add(warnNoSubnets, pool.Name)
	}
	class.Kubelet = kubelet.Or(class.Kubelet)
	if class.Apply(pool, s.catalog) {
		s.warnings.add(warnWindowsPrices, pool.Name)
	}
	maps.Copy(s.zoneIDs, class.Zones)
}

// overlay returns the catalog with the zones' IDs and the overlays' prices.
func (s *supply) overlay(pools []constraints.Pool) (*instancetype.Catalog, error) {
	catalog := s.catalog
	if len(s.zoneIDs) > 0 {
		catalog = nodeclass.WithZoneIDs(catalog, s.zoneIDs)
	}
	var overlays []*nodeclass.Overlay
	for _, e := range s.entries {
		o, ok := e.value.(*nodeOverlay)
		// Karpenter applies none that it has found to conflict with another.
		if !ok || meta.IsStatusConditionFalse(o.Status.Conditions, "ValidationSucceeded") {
			continue
		}
		if err := o.Spec.Validate(); err != nil {
			return nil, e.errorf("spec.%w", err)
		}
		o.Spec.Name, overlays = o.Name, append(overlays, &o.Spec)
	}
	if len(overlays) == 0 {
		return catalog, nil
	}
	if len(overlays) > maxOverlays {
		return nil, errTooManyOverlays
	}
	catalog, uneven := nodeclass.ApplyOverlays(overlays, pools, catalog)
	for _, name := range uneven {
		s.warnings.add(warnUnevenOverlay, name)
	}
	return catalog, nil
}
