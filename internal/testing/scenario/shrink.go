package scenario

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Parts of a scenario's JSON that can go without making it malformed: entries of these lists, and these fields.
var (
	shrinkableLists = strings.Fields(`Pods DaemonSets Nodes Launching Unavailable Namespaces Claims Volumes StorageClasses CSINodes StorageCapacities
		ResourceClaims ResourceClaimTemplates ResourceSlices resourceClaims devices constraints
		Pools Limits Requirements Taints taints instanceTypes offerings initContainers volumes topologySpreadConstraints
		requiredDuringSchedulingIgnoredDuringExecution`)
	shrinkableFields = strings.Fields(`MinOptions Weight Labels Defaults StartupTaints Limits MaxPods PodsPerCore Members Selector
		overhead volumeLimits count unavailable pods example.com/gpu example.com/generation
		affinity nodeAffinity podAffinity podAntiAffinity preferredDuringSchedulingIgnoredDuringExecution nodeSelector tolerations ports
		priority schedulingGates minDomains nodeAffinityPolicy nodeTaintsPolicy matchLabelKeys mismatchLabelKeys namespaces
		namespaceSelector version resources containerStatuses deletionTimestamp unschedulable allowedTopologies`)
)

// Shrink returns a copy from which nothing more can be taken without fails turning false.
func (s *Scenario) Shrink(fails func(*Scenario) bool) *Scenario {
	tree, smallest := s.tree(), s
	stillFails := func() bool {
		var smaller Scenario
		if json.Unmarshal(compact(tree), &smaller) != nil || !fails(&smaller) {
			return false
		}
		smallest = &smaller
		return true
	}
	for previous := (*Scenario)(nil); previous != smallest; {
		previous = smallest
		prune(tree, stillFails)
	}
	return smallest
}

func prune(object map[string]any, stillFails func() bool) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value := object[key]
		if value != nil && slices.Contains(shrinkableFields, key) {
			if delete(object, key); stillFails() {
				continue
			}
			object[key] = value
		}
		children, isList := value.([]any)
		if !isList {
			children = []any{value}
		}
		for i, child := range slices.Backward(children) {
			if isList && slices.Contains(shrinkableLists, key) {
				shorter := slices.Concat(children[:i], children[i+1:])
				if object[key] = shorter; stillFails() {
					children = shorter
					continue
				}
				object[key] = children
			}
			if child, ok := child.(map[string]any); ok {
				prune(child, stillFails)
			}
		}
	}
}

// String prints an object to a line, as JSON without its quotes, zero values and longest words.
func (s *Scenario) String() string {
	var out strings.Builder
	short := strings.NewReplacer(`"`, "", "DuringSchedulingIgnoredDuringExecution", "", "topology.kubernetes.io/", "",
		"node.kubernetes.io/", "", "example.com/", "", "karpenter.sh/", "")
	tree := s.tree()
	tree["Catalog"] = tree["Catalog"].(map[string]any)["instanceTypes"]
	dropZeros(tree)
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		items, isList := tree[key].([]any)
		if !isList {
			items = []any{tree[key]}
		}
		for _, item := range items {
			fmt.Fprintf(&out, "%s %s\n", key, short.Replace(string(compact(item))))
		}
	}
	return out.String()
}

func dropZeros(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			dropZeros(item)
		}
	case map[string]any:
		for key, field := range v {
			dropZeros(field)
			text := compact(field)
			// An empty selector is not the same as none.
			empty := slices.Contains([]string{"null", "0", `""`, "[]", "{}"}, string(text)) && !strings.HasSuffix(key, "Selector") && key != "count"
			if empty || field == nil || key == "image" || bytes.Equal(text, []byte(`"default"`)) {
				delete(v, key)
			}
		}
	}
}

func (s *Scenario) tree() map[string]any {
	var tree map[string]any
	if err := json.Unmarshal(compact(s), &tree); err != nil {
		panic(err)
	}
	return tree
}

func compact(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // a scenario is plain data
	}
	return text
}
