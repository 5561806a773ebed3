package manifest

import "fmt"

// The limits on input, which docs/manifests.md states.
const (
	maxInputBytes = 2 << 30
	maxObjects    = 3_000_000
	maxPods       = 1_000_000
	// maxPodEntries bounds the labels and volumes that cannot be shared between replicas.
	maxPodEntries = 10_000_000
	// maxObjectBytes is above the 3 MiB that an API server accepts.
	maxObjectBytes = 4 << 20
	// maxYAMLBytes is for one document, or one item of a list in block style: YAML is parsed into a tree many times its size.
	maxYAMLBytes = 16 << 20
	// maxAliasBytes bounds what YAML aliases may expand to, over all files.
	maxAliasBytes = 16 << 20
	// maxTemplateBytes bounds the pod templates of operators' kinds, of which many may share a large part.
	maxTemplateBytes = 256 << 20
	// maxSizes bounds the instance types that node classes resize, summed over the pools.
	maxSizes      = 500_000
	maxNodeGroups = 200
	maxOverlays   = 1000
	maxKindsBytes = 256 << 10
	maxYAMLDepth  = 500
	maxListDepth  = 8
)

var (
	errInputTooLarge    = fmt.Errorf("the input is larger than the limit of %d GiB", maxInputBytes>>30)
	errTooManyObjects   = fmt.Errorf("the input has more than the limit of %d objects", maxObjects)
	errTooManyPods      = fmt.Errorf("the input has more than the limit of %d pods", maxPods)
	errTooManyEntries   = fmt.Errorf("pods with labels or claims of their own have more than the limit of %d labels and volumes", maxPodEntries)
	errObjectTooLarge   = fmt.Errorf("is larger than the limit of %d MiB for one object", maxObjectBytes>>20)
	errYAMLTooLarge     = fmt.Errorf("the YAML document is larger than the limit of %d MiB: give it as JSON", maxYAMLBytes>>20)
	errAliasBomb        = fmt.Errorf("YAML aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)
	errTooManyTemplates = fmt.Errorf("operators' pod templates are larger than the limit of %d MiB in all", maxTemplateBytes>>20)
	errTooManySizes     = fmt.Errorf("node classes resize more than the limit of %d instance types, summed over the pools", maxSizes)
	errTooManyOverlays  = fmt.Errorf("the input has more than the limit of %d NodeOverlays", maxOverlays)
	errYAMLTooDeep      = fmt.Errorf("YAML is nested more than %d deep, or an alias contains itself", maxYAMLDepth)
	errListsTooDeep     = fmt.Errorf("lists are nested more than %d deep", maxListDepth)
)
