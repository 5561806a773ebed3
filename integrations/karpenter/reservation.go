package karpenter

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// reservations holds, for each reserved offering, the room that the provider reports in each of its reservations, by id.
type reservations map[binpack.OfferingKey]map[string]*reservation

type reservation struct {
	remaining int
	// promised counts the claims that name the reservation and have not reached the provider.
	promised int
}

// share records the reservations that the first pool sees, and reports whether a later pool sees them all.
func (r reservations) share(key binpack.OfferingKey, offerings []*cloudprovider.Offering) bool {
	seen := lo.SliceToMap(offerings, func(o *cloudprovider.Offering) (string, *reservation) {
		return o.ReservationID(), &reservation{remaining: max(o.ReservationCapacity, 0)}
	})
	if r[key] == nil {
		r[key] = seen
	}
	return sets.KeySet(seen).IsSuperset(sets.KeySet(r[key]))
}

func (r reservations) remaining(key binpack.OfferingKey) int {
	return lo.SumBy(lo.Values(r[key]), func(one *reservation) int { return one.remaining })
}

// promise takes a place in the first reservation that has one and that admitted accepts.
func (r reservations) promise(key binpack.OfferingKey, admitted func(id string) bool) (id string, ok bool) {
	for _, id := range slices.Sorted(maps.Keys(r[key])) {
		if one := r[key][id]; one.promised < one.remaining && admitted(id) {
			one.promised++
			return id, true
		}
	}
	return "", false
}

// reservedInUse counts the machines that the provider has already taken off each offering, and that the packer will count again.
func reservedInUse(nodes []*corev1.Node, claims []*v1.NodeClaim) map[binpack.OfferingKey]int {
	inUse := map[binpack.OfferingKey]int{}
	present := sets.New[string]()
	for _, node := range lo.Compact(nodes) {
		inUse[binpack.OfferingKey(cluster.OfferingOf(node.Labels))]++
		present.Insert(node.Name, node.Spec.ProviderID)
	}
	present.Delete("")
	for _, claim := range claims {
		if onItsWay(claim) && launched(claim) && !present.HasAny(claim.Status.NodeName, claim.Status.ProviderID) {
			inUse[binpack.OfferingKey(cluster.OfferingOf(claim.Labels))]++
		}
	}
	return inUse
}
