package model

// A Step launches nodes, moves pods and removes nodes.
type Step struct {
	Reason   StepReason
	Saving   float64
	Launch   []Packing
	NewNodes []string
	Moves    []Move
	Remove   []string
	Relaxed  []Relaxation
	Harms    []Harm
}

// A StepReason says why a step is proposed.
type StepReason string

// The reasons.
const (
	StepMustGo    StepReason = "MustGo"
	StepOutdated  StepReason = "Outdated"
	StepExposed   StepReason = "Exposed"
	StepCrowded   StepReason = "Crowded"
	StepEmpty     StepReason = "Empty"
	StepUnderused StepReason = "Underused"
	StepCheaper   StepReason = "Cheaper"
)

// A Move is a pod to evict or restart, and the node for its replacement.
type Move struct {
	Pod, From, To string
	Wave          int
	Restart       bool
	Deployment    string
}

// A Harm is a loss that a step cannot avoid.
type Harm struct {
	Pod    string
	Kind   HarmKind
	Reason string
}

// A HarmKind says what is lost.
type HarmKind string

// The kinds.
const (
	HarmPod     HarmKind = "Pod"
	HarmData    HarmKind = "Data"
	HarmService HarmKind = "Service"
)
