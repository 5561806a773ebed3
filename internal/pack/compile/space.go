package compile

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file keeps a volume that is yet to be made where its driver reports space for it.
// A node's own space is a resource that volumes use up. Space that nodes share only has to hold each volume, as the scheduler has it.

// readSpace notes what an unbound claim needs, if its class reports any capacity.
func (s *storage) readSpace(v *volume, class string, claim *corev1.PersistentVolumeClaim) {
	size := cluster.SizeOf(claim.Spec.Resources.Requests)
	if s.capacity == nil || size == 0 {
		return
	}
	if s.capacity.IsLocal(class) {
		v.space, v.size = units.ClassStorage(class), size
		return
	}
	places := s.capacity.Shared[class]
	if len(places) == 0 {
		return
	}
	v.roomyTerms = []corev1.NodeSelectorTerm{}
	for _, place := range places {
		if place.NodeTopology != nil && cluster.SpaceOf(place) >= size {
			v.roomyTerms = append(v.roomyTerms, nodeTermOf(place.NodeTopology))
		}
	}
	slices.SortFunc(v.roomyTerms, func(a, b corev1.NodeSelectorTerm) int { return strings.Compare(describeTerms(a), describeTerms(b)) })
}

// nodeTermOf matches the same nodes as a selector does.
func nodeTermOf(selector *metav1.LabelSelector) corev1.NodeSelectorTerm {
	// An empty term matches nothing, and every node has a hostname.
	tests := []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		tests = append(tests, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	for _, e := range selector.MatchExpressions {
		tests = append(tests, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOperator(e.Operator), Values: e.Values})
	}
	return corev1.NodeSelectorTerm{MatchExpressions: tests}
}

func (v *volume) explainSpace() refusal {
	return refusal{rule: "space for " + v.name, cause: model.CauseVolumes, reason: "no node that it could use reaches enough free space for " + v.name}
}

// takesOf returns the dimensions of a node that a volume uses up, with how much of each.
func (r *request) takesOf(v *volume) (takes []solver.Share) {
	if dim := r.attachDim(v.driver); dim >= 0 {
		takes = append(takes, solver.Share{Dim: dim, Amount: 1})
	}
	if dim := slices.Index(r.dims, dimension{resource: v.space}); dim >= 0 {
		takes = append(takes, solver.Share{Dim: dim, Amount: v.size})
	}
	return takes
}
