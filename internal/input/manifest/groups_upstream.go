package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/nodepack/nodepack/internal/input/decode"
)

// Kubernetes' own groups are named by a field of the pod that has changed from release to release, and that the Go types
// have in one release at most. So it is turned into an annotation before the pod is decoded.
const (
	annotationUpstreamGroup = "nodepack/pod-group"
	replicaSeparator        = "#"
)

// withGroupsAsAnnotations rewrites every pod and pod template in an object, which must be valid JSON.
func withGroupsAsAnnotations(text []byte) []byte {
	if !bytes.Contains(text, []byte(`"schedulingGroup"`)) && !bytes.Contains(text, []byte(`"workloadRef"`)) {
		return text
	}
	whole := decode.ParseTree(text)
	if !annotateGroups(whole) {
		return text
	}
	text, _ = json.Marshal(whole)
	return text
}

func annotateGroups(t decode.Tree) (changed bool) {
	object, _ := t.(map[string]decode.Tree)
	spec, _ := object["spec"].(map[string]decode.Tree)
	if spec["containers"] == nil {
		for _, child := range object {
			changed = annotateGroups(child) || changed
		}
		return changed
	}
	var name, field string
	if group, _ := spec["schedulingGroup"].(map[string]decode.Tree); group["podGroupName"] != nil {
		name, field = fmt.Sprint(group["podGroupName"]), "schedulingGroup"
	} else if ref, _ := spec["workloadRef"].(map[string]decode.Tree); ref["name"] != nil && ref["podGroup"] != nil {
		name, field = fmt.Sprint(ref["name"], "/", ref["podGroup"]), "workloadRef"
		if replica := ref["podGroupReplicaKey"]; replica != nil {
			name += fmt.Sprint(replicaSeparator, replica)
		}
	} else {
		return false
	}
	annotations := childOf(childOf(object, "metadata"), "annotations")
	if annotations == nil {
		return false
	}
	delete(spec, field)
	annotations[annotationUpstreamGroup] = name
	return true
}

// childOf returns the mapping under a key, which it makes if need be. It is nil where something else stands.
func childOf(parent map[string]decode.Tree, key string) map[string]decode.Tree {
	if parent != nil && parent[key] == nil {
		parent[key] = map[string]decode.Tree{}
	}
	child, _ := parent[key].(map[string]decode.Tree)
	return child
}
