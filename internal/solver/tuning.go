package solver

// These numbers trade time for cost. None can make a plan invalid or a bound untrue.
// Work is counted in steps of a few nanoseconds each.

// A stage is what one effort adds to the one before. Work is in steps of a few nanoseconds.
type stage struct {
	// The stage stops within closeEnough of the bound, or within outlookGap of the outlook.
	closeEnough, outlookGap float64
	// A method stops after patience rounds that together gain less than the worthwhile share of the cost.
	patience   int
	worthwhile float64
	// Each method may spend rootWork times the square root of the pod count, up to mostWork.
	rootWork, mostWork        float64
	maxRows, rounds, restarts int
}

var stages = [...]stage{
	// Fast mends only the tail of the first plan.
	Fast: {closeEnough: 0.04, patience: 1, rootWork: 12e3, mostWork: 4e6, rounds: 1},
	// Default stops where more work would save less than prices move by.
	Default: {closeEnough: 0.004, outlookGap: 0.006, patience: 3, worthwhile: 3e-4,
		rootWork: 300e3, mostWork: 30e6, maxRows: 200, rounds: 12, restarts: 2},
	// Thorough may take seconds.
	Thorough: {closeEnough: 5e-4, patience: 40, worthwhile: 2e-5,
		rootWork: 40e6, mostWork: 1.2e9, maxRows: 600, rounds: 400, restarts: 12},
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
	// refreshEvery is how many pivots may add their rounding errors to the duals.
	refreshEvery = 32
)

// The greedy method.
const (
	// largestSample is the most items that one node chooses from, which keeps the method linear.
	largestSample = 160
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
	// partSize is the most nodes that one goroutine improves at a time: enough for a choice of moves, and quick to copy.
	partSize = 48
	// gathering is the weight of waste beside cost, enough to choose between moves of about equal cost.
	gathering = 0.3
	// slack is the most that a move may worsen things, as a share of a node's cost, so that the search can leave a dead end.
	slack = 0.01
	// The noises keep a refill, or a whole new packing, from putting back what was there.
	itemNoise, shapeNoise, restartNoise = 0.05, 0.1, 0.2
	// extraNodes is how many more nodes a move may make than it ruined, so that a large node can split.
	extraNodes = 2
	// maxWorkers caps the goroutines, each of which has a stock of its own.
	maxWorkers = 32
)

// Patterns.
const (
	// bindingShare is the share of the nodes that a cap must force before its items get rows of their own.
	// Looser caps can be met when the real items are dealt.
	bindingShare = 0.3
	// steadyRounds is how long resource prices are mixed into the duals, which swing wildly at first.
	steadyRounds = 3
	// revival is what each round adds to the ratio that a shape last reached. It is tried again on reaching 1,
	// so poor shapes are seldom filled.
	revival = 0.02
	// patternNoise varies every other round's fills, which would else find the same patterns.
	patternNoise = 0.2
	// patternsPerRow is how many patterns outlast a pruning, as every pivot reads them all.
	patternsPerRow = 4
	// dualShare is the part of an item's value that comes from the duals. The rest keeps any from being worth nothing.
	dualShare = 0.98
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
	// maxTenants is the most copies on a node for which pairs are displaced too, as pairs grow with the square.
	maxTenants = 12
	// growth is the share of its value that an item gains for each step that all its copies wait, so awkward items win soon.
	growth = 0.25
	// tenure is the most steps for which a copy that was just placed stays put, which breaks short cycles.
	tenure = 3
)

// The exact search.
const (
	// These keep the tables to a few milliseconds: 12 pods that all differ, or some dozens of a few classes.
	maxSubsetClasses, maxSubsetPairs, maxSubsetShapes = 12, 600_000, 3_000_000
	// A tiny batch gets the steps that it takes even under many rules, whatever the effort. Few need them.
	tinyBatch, tinyBatchSteps = 8, 40_000_000
)

// exactSteps is the exact search's work at each effort. Only interlocking rules use much of it.
var exactSteps = [...]int{Fast: 3_000_000, Default: 12_000_000, Thorough: 60_000_000}
