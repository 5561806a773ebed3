// Package solver packs classes of pods onto shapes of node. It sees integers and bitsets only, reads no clock,
// and counts its effort in steps, so one problem always gives one result.
//
// Rules come in two sorts. Sizes, limits and per-node caps only ever forbid adding a pod, and the packing methods keep
// them directly. Spread and affinity can also forbid taking one away, so those pods are first tied to domains, and
// every plan is replayed against the true rules before it counts. The numbers that trade time for cost are in tuning.go.
//
// # Who does what
//
// Each of these uses only those above it.
//
//	island   a part of a Problem that shares nothing with the rest; a linker finds them, and each is solved alone
//	model    a Problem with its look-up tables
//	roster   makes classes and their looser variants; a sieve finds the shapes that each may use
//	judge    replays a plan against the true rules, orders it and scores it
//	builder  adds pods to a plan under fixed rules
//	planner  decides which rules to loosen, and makes the first plan
//	search   improves that plan and bounds it, one stage for each Effort
//
// # Pods
//
//	class    a Class with some preferences dropped and the rest taken as required
//	item     what the packing methods move: one pod of a class, or a bundle that must share a node
//	load     a number of copies of an item
//	reach    the shapes that an item may use, whatever its size
//	touch    an item's part in a per-node counter
//	clan     the classes that counters tie together
//	rank     a priority's place, the highest first
//
// # Nodes
//
//	offer     a Shape that can be bought; the others exist
//	site      shapes that lie in the same domain of every Layout
//	family    offers that differ in site only
//	tier      the offers of one pool weight, the heaviest first
//	cell      shapes between which a class can move without changing a count that spans nodes
//	division  all shapes, as cells
//	hazard    an offer that would add a domain to a spread whose owners cannot go there
//	node      a shape with loads on it
//	bin       the one node being worked on; it keeps sizes and per-node caps
//	setTable  one copy of each set of shapes
//	budget    what is left of each limit
//
// # Plans and their judging
//
//	plan       nodes of plain pods, and the pods left out; it is settled once the judge has passed it
//	score      what ranks settled plans
//	census     counts pods by domain: a tally for each counter, a headcount for each domain
//	spot       where a pod stands, for a census
//	orderer    finds a binding order, from a queue for each class and spot
//	audit      says what each pod gives up in the finished plan
//	lenient    of a spread: read as Kubernetes does, not strictly
//
// # Packing
//
//	job        items so tied that any packing of them keeps the rules that span nodes
//	tying      the items that stand for one class in a job
//	quota      lets the spare pods of a spread change domain
//	dealer     makes a job from pods; a hand is one class's pods, and a seat a cell that can take them
//	packing    a job with all its items on nodes
//	stock      a job's items that wait for a node, with a filler and a chooser as scratch memory
//	candidate  an item as the filler ranks it; a pick is a shape as the chooser does
//	greedy     builds one node after another from a stock
//	sampler    draws the items that one node chooses from, out of a deck for each reach
//	inserter   places pods one at a time by the true rules; a placing is its search for one class
//	vacancies  finds nodes with room, in a shelf for each site
//	hasty      of a plan: finished after the time is up
//
// # Improving
//
//	stage          what one Effort may spend, and when it stops
//	rounds         ruin and recreate on all cores; a part is one goroutine's nodes, with its share of the slack
//	patternSearch  column generation; a pattern is what one node holds
//	squeeze        overloads nodes and works that off by swaps; a slot is a node there, and a tenant a load on it
//	exactSearch    branch and bound for small batches; a block is one node's pods
//	subsets        the least outlay for every subset of a small batch
//
// # Prices and bounds
//
//	simplex      solves linear programs of columns and their entries
//	territory    sorts items into regions, the sets of shapes that they are confined to
//	program      the linear program that covers a demand with fractions of nodes
//	prices       its duals, as values of items and shapes; a facet is the prices of a nearby demand
//	rents        bound the cost by what each pod pays for its share of a node; a payer is pods that pay alike
//	confinement  pods that a spread forces into one domain
//	knapsack     bounds the value of the goods that one node can hold
package solver
