package policy

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

// Sizes knows the room of a catalog's types.
type Sizes struct {
	names    []string
	rooms    []Load
	tooLarge map[Load][]string
}

// NewSizes measures a catalog.
func NewSizes(catalog *instancetype.Catalog) *Sizes {
	s := &Sizes{tooLarge: map[Load][]string{}}
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		room := LoadOf(t.Capacity).Minus(LoadOf(t.Overhead))
		room.Pods = 1 // they say little of a type's size
		s.names, s.rooms = append(s.names, t.Name), append(s.rooms, room)
	}
	return s
}

// TooLargeFor names the types that would cost too much with only this pod left on them. The result must not be changed.
func (s *Sizes) TooLargeFor(pod *corev1.Pod) []string {
	load := PodLoad(pod)
	if names, known := s.tooLarge[load]; known {
		return names
	}
	smallest := math.Inf(1)
	for _, room := range s.rooms {
		if room.Holds(load) {
			smallest = min(smallest, room.Size())
		}
	}
	var names []string
	for i, room := range s.rooms {
		// The reserve weighs more on a small node, so a tenth is allowed for it.
		if room.Size() > 1.1*mostOversize*smallest {
			names = append(names, s.names[i])
		}
	}
	s.tooLarge[load] = names
	return names
}
