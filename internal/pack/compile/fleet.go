package compile

// An Offer is a node that can be bought.
type Offer struct {
	// ID is its target.
	ID         int
	Type, Zone string
	Price      float64
	Cores      int64
	// Room is what is left for pending pods, in the dimensions of [FleetPart.Demand].
	Room []int64
}

// A Fleet has an entry for each node.
type Fleet []*Offer

// Cost returns the hourly price.
func (f Fleet) Cost() float64 {
	sum := 0.0
	for _, offer := range f {
		sum += offer.Price
	}
	return sum
}

// A FleetPart is a part of a plan whose nodes can stand in for each other, since they admit the same pods.
type FleetPart struct {
	Planned Fleet
	// Demand is what the plan puts on those nodes.
	Demand []int64
	// LeastNodes is how many nodes its pods' rules need, however large.
	LeastNodes int
	// Offers returns what could stand in for the planned nodes, cheapest first.
	Offers func() []*Offer
}
