package policy

import "time"

// These numbers trade money for calm. None can make a step invalid or take a service down.
// Judge a change on many generated days, never on one: docs/performance.md has the command.

// Moving pods.
const (
	// Horizon is how far ahead the policy looks. A saving is counted for this long, and a pod that outlives it is as good as lasting.
	Horizon = time.Hour
	// By default an eviction, and a minute that a pod waits, are worth what a core costs for this many hours.
	evictionCoreHours = 0.2
	waitCoreHours     = 0.15
	// A stranded pod gets a small node at strandedPrice times its share of the old ones. Its wait and its likely next move count as strandedMoves.
	strandedPrice, strandedMoves = 1.25, 2
	// overlap is the share of the [Horizon] for which a step's new nodes run beside the old ones.
	overlap = 0.01
	// priceDrift is the move in prices, either way, that must not wake consolidation up.
	priceDrift = 0.02
	// mostChurn is the share of their price that new nodes are likely to waste on large pods that have only just started.
	mostChurn = 0.28
	// settledAge is from when a pod is taken to stay.
	settledAge = 8 * time.Hour
	// largePod is the size from which that counts in full. The room that a small pod leaves is soon taken by another.
	largePod = 64
	// ProofShare is the part of its evictions' cost that a saving must have been worth, so far, before it is taken.
	// Many savings vanish by themselves within minutes.
	ProofShare = 0.75
	// OrdinaryChurn is the share of the services' pods that may come or leave at once before the cluster counts as growing or shrinking.
	OrdinaryChurn = 0.02
)

// Jobs, and the nodes that they leave.
const (
	// shortestRun is how long a new job is taken to run. An older one is given as long again as it has run.
	shortestRun = 10 * time.Minute
	// passingShare is the part of a node's load from which it counts as being there for jobs.
	passingShare = 0.4
	// longestLinger bounds how long an empty node is kept.
	longestLinger = 10 * time.Minute
	// mostOversize is how many times larger than the smallest that holds it a job's node should be. The last job pays for all of it.
	mostOversize = 2
	// SmallPremium is the share of a purchase's price that it is worth to keep to that, or to keep replicas on two nodes.
	SmallPremium = 0.05
)

// Marks.
const (
	// Levels is the most taints that a node gets. The scheduler shares 300 points among them,
	// and each step must outweigh the 100 or so with which it favours the emptier of two nodes.
	Levels = 4
	// Tiers is the number of deletion costs.
	Tiers = 8
)

// Spot.
const (
	// One spot market should have at most one in marketParts of a cluster's CPUs.
	// Up to smallMarket, in millicores, it may have half, since smaller nodes would waste much.
	marketParts, smallMarket = 6, 8000
	// MarketPremium is the share of a cluster's bill that one purchase may add to keep to that.
	MarketPremium = 0.1
	// MarketTries is how often pods are packed again, each time with caps on the markets that the last plan crowded.
	MarketTries = 4
	// SpotOptions is how many types a cloud needs to find one that it will not soon take back. Karpenter asks for as many.
	SpotOptions = 15
	// highInterruptionRate is where the two worst of the five bands in AWS's Spot Instance Advisor begin.
	highInterruptionRate = 0.15
	// SafetyPremium is the share of a price that it is worth to keep a service's replicas from failing together.
	SafetyPremium = 0.25
)
