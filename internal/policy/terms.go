package policy

import "time"

const (
	// overlap is the share of the [Horizon] for which a step's new nodes run beside the old ones.
	overlap = 0.04
	// settledAge is from when a pod is in no doubt, and mostDoubt is that of a large pod that has only just started.
	settledAge = 8 * time.Hour
	mostDoubt  = 8
	// largePod is the size from which the doubt counts in full. The room that a small pod leaves is soon taken by another.
	largePod = 64
)

// DoubtOf returns how many times over a pod must pay for the new node that its move needs. A pod is likely to stay about
// as long again as it has run, so a node bought for a young one, or one that was just moved, seldom lasts.
func DoubtOf(load Load, age time.Duration) float64 {
	byAge := max(1, min(settledAge.Seconds()/max(age.Seconds(), 1), mostDoubt))
	return 1 + float64((byAge-1)*min(1, load.Size()/largePod))
}

// Terms say what a step costs, by the hour.
type Terms struct {
	// PerPod is charged for each pod that moves.
	PerPod float64
	// RoomWorth is the share of its price that is charged for free room that the cluster loses.
	RoomWorth float64
}

// A Swap is a step in figures.
type Swap struct {
	// Removed and Added are the nodes' hourly prices, and RoomRemoved and RoomAdded their sizes.
	Removed, Added, RoomRemoved, RoomAdded float64
	// Moves counts the pods that move, and Doubt sums theirs.
	Moves int
	Doubt float64
}

// Without adds a host to those that the step removes.
func (s *Swap) Without(h *Host) {
	s.Removed += h.Price
	s.RoomRemoved += h.Room.Minus(h.Overhead).Size()
	s.Moves += len(h.Pods)
	for _, pod := range h.Pods {
		s.Doubt += pod.Doubt
	}
}

// Gain returns what is left of a step's hourly saving.
func (t Terms) Gain(s Swap) float64 {
	saving, moves := s.Removed-s.Added, float64(s.Moves)
	lostRoom := 0.0
	if s.RoomRemoved > s.RoomAdded {
		lostRoom = float64(s.Removed * (1 - s.RoomAdded/s.RoomRemoved))
	}
	return saving - float64(t.PerPod*moves) - float64(t.RoomWorth*lostRoom) - overlap*s.Added*s.Doubt/moves
}
