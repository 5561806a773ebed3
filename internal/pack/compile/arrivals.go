package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
)

// This file reads the pods that do not exist yet.

// zoneRule keeps an arrival, or a reservation, in its zone. Like a volume's zone, that does not narrow the domains of a spread.
var zoneRule = rule{
	read: func(_ *request, w *workload) *fault {
		if a := w.pods[0].arrival; a != nil {
			w.zone = a.Zone
		}
		return nil
	},
	filterKey: func(key []byte, w *workload) []byte { return appendStrings(key, w.zone) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		if w.zone == "" {
			return filters
		}
		inZone := equals(corev1.LabelTopologyZone, w.zone)
		return append(filters, filter{targets: t.matching(inZone), explain: func() refusal {
			return refusal{rule: "need to stay in " + w.zone, cause: model.CauseNodeSelector, terms: termsOf(inZone)}
		}})
	},
}

func (r *request) appendArrivals(waiting []pending) []pending {
	waiting = slices.Grow(waiting, len(r.Arrivals))
	for i := range r.Arrivals {
		a := &r.Arrivals[i]
		p := pending{name: a.Name, Pod: a.Like, arrival: a}
		for _, v := range r.storage.volumesOf(p) {
			v.users++
		}
		waiting = append(waiting, p)
	}
	return waiting
}

// appendArrivalKey appends what sets an arrival apart from the pod that it is like.
func (r *request) appendArrivalKey(key []byte, p pending) []byte {
	if p.arrival == nil {
		return key
	}
	return appendVolumeKeys(appendStrings(key, p.arrival.Zone), r.storage.volumesOf(p))
}

// volumesOf returns the volumes that bear on where a pending pod or an arrival goes.
func (s *storage) volumesOf(p pending) []*volume {
	if p.arrival == nil {
		return s.appendVolumes(nil, p.Pod)
	}
	var volumes []*volume
	for i := range p.Spec.Volumes {
		var v *volume
		switch source := &p.Spec.Volumes[i]; {
		case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
			v = s.plan(source)
		case source.PersistentVolumeClaim == nil || !p.arrival.OwnClaims:
			v = s.volumeOf(p.Pod, source)
		}
		if v != nil && !slices.Contains(volumes, v) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}
