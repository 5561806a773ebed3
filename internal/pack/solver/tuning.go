package solver

// These numbers trade time for cost. None can make a plan invalid or a bound untrue.
// Work is counted in steps of a few nanoseconds each.

// A stage is what one effort adds to the one before.
type stage struct {
	// The stage stops within closeEnough of the bound, or within outlookGap of the outlook.
	closeEnough, outlookGap float64
	// A method stops after patience rounds that together gain less than the worthwhile share of the cost.
	patience   int
	worthwhile float64
	// Each method may spend rootWork times the square root of the pod count, up to mostWork.
	rootWork, mostWork float64
	// Ruin and recreate may spend podWork for each pod, as it soon runs out of moves on a small batch.
	podWork, rounds, restarts int
	// Patterns are tried up to maxRows, and on nodes of many pods only from nodesPerRow up: below that, no pattern is used whole.
	maxRows, nodesPerRow int
}

var stages = [...]stage{
	// Fast mends only the tail of the first plan.
	Fast: {closeEnough: 0.04, podWork: 1e4, patience: 1, rootWork: 12e3, mostWork: 4e6, rounds: 1},
	// Default stops where more work would save less than prices move by.
	Default: {closeEnough: 0.005, outlookGap: 0.006, patience: 3, worthwhile: 3e-4,
		rootWork: 300e3, mostWork: 30e6, podWork: 1e4, maxRows: 200, nodesPerRow: 1, rounds: 12, restarts: 2},
	// Thorough may take seconds.
	Thorough: {closeEnough: 5e-4, patience: 40, worthwhile: 2e-5,
		rootWork: 40e6, mostWork: 1.2e9, podWork: 1e7, maxRows: 600, rounds: 400, restarts: 12},
}

// Scores.
const (
	// costTolerance is the relative difference below which two sums of prices are equal: above rounding, below any price.
	costTolerance = 1e-11
	// outweighedNodes is how many of the dearest node one more node outweighs where the count comes first.
	// More would drown the prices in rounding error.
	outweighedNodes = 1000
)

// The first plan.
const (
	// rationRuns is how many classes may each end a run of pods that fit, as every run takes several packings.
	rationRuns = 6
	// rationPrecision ends the search for a run within one part in so many. The pods in that part are tried one by one.
	rationPrecision = 200
	// admitWork is enough to squeeze a few left-out pods into a small cluster, and little beside packing a large one.
	admitWork = 500_000
	// growthSteps caps the search for larger shapes, which would else try every offer for every node and pod.
	growthSteps, growthStepsPerPod = 1_000_000, 1000
	// tighteningTries caps the packings that look for the spreads over one key that need not be lenient.
	tighteningTries = 3
	// Nodes count as full with less than fullSlack of a resource free. Two packings of full nodes differ by chance
	// in up to luckShare of their pods.
	fullSlack, luckShare = 0.03, 0.005
	// groupChoices is how many nodes of a site are compared for the one that holds most of a group.
	groupChoices = 64
	// mostSifted is the most pairs of class and existing node that are tested in advance. That helps the exact search
	// and the bound, which matter for few classes.
	mostSifted = 250_000
	// hastyDivisor shrinks the samples once the time is up.
	hastyDivisor = 8
	// hastyRun is the share of the pods that could fit by volume that a hasty packing is sure enough to place.
	hastyRun = 0.95
	// Handing preferences back packs everything again, so the tries are as many as pack podsToRetry pods, within bounds.
	podsToRetry, fewestRetries, mostRetries = 200_000, 2, 40
	// searchablePods is the most pods whose binding orders are all tried. Their counts must fit four bits each.
	searchablePods = 14
)

// Resource prices.
const (
	// maxRegions and maxPriceRows keep the program small. Leaving out a row only weakens it.
	maxRegions, maxPriceRows = 20, 200
	// scarcity is the share of its value that an item gets from resources that are free at present.
	// Without it they would be squandered until they are not.
	scarcity = 0.02
	// Facets are priced with these shares of one resource: about what one node of several, or of two, leaves.
	nearFacet, farFacet = 0.85, 0.5
	// staleGain is the share of its first gain below which the shortlist of columns is made anew.
	staleGain = 0.05
	// refreshEvery is how many pivots may add their rounding errors to the duals.
	refreshEvery = 32
)

// The greedy method.
const (
	// largestSample is the most items that one node chooses from, which keeps the method linear.
	largestSample = 96
	// exhaustiveUpTo is the most pairs of item and open node that are all tried, which packs tighter than samples do.
	exhaustiveUpTo = 200_000
	// repriceAt is the share of the value left at which the mix has drifted enough to work the prices out again.
	repriceAt = 0.6
	// fewNodes is the number left below which each one sways the rest.
	fewNodes = 12
	// repeatDivisor holds the copies of one node to a part of the nodes to come, as the best node changes with the mix.
	repeatDivisor = 3
	// boughtBonus breaks near ties for the shapes that the pricing program buys.
	boughtBonus = 1.01
	// exchanges is how many swaps end a fill. Each costs about as much as the fill, and gains less than the last.
	exchanges = 3
	// urgency lifts a capped item above all others once its cap forces more than the pressure's share of the nodes to come.
	// Each node that passed it over would leave it one more node of its own.
	urgency, pressure = 1000, 0.6
)

// Ruin and recreate.
const (
	// smallPlan is the most new nodes that are improved as a whole, where every node sways the others.
	smallPlan = 48
	// A larger plan gives a round two parts for each workPerPair, of activeNodes new nodes each. More would thin
	// the work out over nodes that waste little.
	activeNodes, workPerPair = 24, 1_000_000
	// hiddenWaste is the share of its cost that every node is taken to waste, so that none rests for ever.
	hiddenWaste = 0.003
	// gathering is the weight of waste beside cost, enough to choose between moves of about equal cost.
	gathering = 0.3
	// restartNoise keeps a whole new packing from putting back what was there.
	restartNoise = 0.2
	// A stage gets one restart for each workPerRestart. With less, the pricing that a restart needs would take most of the time.
	workPerRestart = 500_000
	// extraNodes is how many more nodes a move may make than it ruined, so that a large node can split.
	extraNodes = 2
	// maxWorkers caps the goroutines, each of which has a stock of its own.
	maxWorkers = 32
)

// A boldness is how far ruin and recreate strays from the best that it has.
type boldness struct {
	// slack is the most that a move may worsen things, as a share of a node's cost, so that the search can leave a dead end.
	slack float64
	// The noises keep a refill from putting back what was there.
	itemNoise, shapeNoise float64
	// moreNodes is the most that a usual move ruins beside the first.
	moreNodes int
}

// A plan of under fewNodes gains only by a wholly other choice of shapes, which careful moves do not reach.
var careful, bold = boldness{0.01, 0.2, 0.1, 3}, boldness{0.15, 1, 0.5, 4}

// Patterns.
const (
	// bindingShare is the share of the nodes that a cap must force before its items get rows of their own.
	// Looser caps can be met when the real items are dealt.
	bindingShare = 0.3
	// steadiness is the share of a round's values that it keeps from the last.
	steadiness = 0.7
	// The first openingRounds also keep patterns that nearly pay, as the program has few to choose from.
	openingRounds, openingRatio = 3, 0.98
	// revival is what each round adds to the ratio that a shape last reached. It is tried again on reaching 1,
	// so poor shapes are seldom filled.
	revival = 0.02
	// patternNoise varies every other round's fills, which would else find the same patterns.
	patternNoise = 0.2
	// patternsPerRow is how many patterns outlast a pruning, as every pivot reads them all.
	patternsPerRow = 4
	// dualShare is the part of an item's value that comes from the duals. The rest keeps any from being worth nothing.
	dualShare = 0.98
	// fewPodsPerNode is the most at which patterns see more than resource prices, however few the nodes.
	fewPodsPerNode = 6
	// nearOutlook is the share above the outlook that no dive is likely to get below.
	nearOutlook = 0.002
	// divePatience is the rounds without gain that end a depth, which starts from good patterns.
	divePatience = 2
	// diveShare is the least share of the nodes still to come that one depth takes, which keeps the depths few.
	diveShare = 0.25
	// leastFraction is the smallest use of a pattern that the last depth rounds up. The greedy method does better below it.
	leastFraction = 0.15
	// leastDealt is the share of a pattern's value that the real items must reach for the node to be worth its price.
	leastDealt = 0.95
)

// Squeezing.
const (
	// fewFamilies is the most kinds of offer at which dropping a node is likelier to save than changing shapes.
	fewFamilies = 4
	// swapWork ends the search for one swap, which on a large plan need not see every node.
	swapWork = 30_000
	// tenure is the steps for which an item that has moved stays put, which breaks short cycles.
	tenure = 2
	// An overload that no swap eases weighs growth times as much, up to heaviest times its first weight, which keeps it finite.
	growth, heaviest = 2, 1e9
	// Every fadeEvery steps, weights keep only the share fade of what they gained, so that old trouble is forgotten.
	fadeEvery, fade = 8, 0.98
)

// Rents.
const (
	// rentGap is the gap below which no better bound is worth the work.
	rentGap = 0.02
	// Fewer steps seldom beat resource prices, and more add under a tenth of a percent.
	fewestRentSteps, mostRentSteps = 20, 40
	// Pods first lean towards offers within a few percent of their least rent, and at last within about one.
	firstKeenness, lastKeenness = 3, 6
	// rentStep, over the power that pods lean with, is how far a division moves at once. Twice that overshoots.
	rentStep = 6.0
	// rentReach, over that power, is the excess rent beyond which an offer draws too little to count.
	rentReach = 12.0
	// leastRentShare stays with every dimension, so that it can grow again.
	leastRentShare = 1e-3
)

// The exact search.
const (
	// These keep the tables to a few milliseconds: 12 pods that all differ, or some dozens of a few classes.
	maxSubsetClasses, maxSubsetPairs, maxSubsetShapes = 12, 600_000, 3_000_000
	// A tiny batch gets the steps that it takes even under many rules, whatever the effort. Few need them.
	tinyBatch, tinyBatchSteps = 8, 40_000_000
)

// exactSteps is the exact search's work at each effort. Only interlocking rules use much of it.
var exactSteps = [...]int{Fast: 500_000, Default: 12_000_000, Thorough: 60_000_000}
