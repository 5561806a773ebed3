package sizing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

// FindPod resolves what a user typed, with or without a namespace, to one pod's "namespace/name".
// A workload's name gives one of its pods, one that the plan leaves out if there is any.
func (in *Input) FindPod(query string, plan *binpack.Plan) (string, error) {
	matches := func(full string) bool { return full == query || strings.HasSuffix(full, "/"+query) }
	var byName []string
	byWorkload := map[manifest.Workload]string{}
	for pod, w := range in.Workloads {
		if matches(pod) {
			byName = append(byName, pod)
		} else if first, found := byWorkload[w]; matches(w.Namespace+"/"+w.Name) && (!found || pod < first) {
			byWorkload[w] = pod
		}
	}
	for _, left := range slices.Backward(plan.Unschedulable) {
		if w := in.Workloads[left.Pod]; byWorkload[w] != "" {
			byWorkload[w] = left.Pod
		}
	}
	if len(byName) == 0 {
		byName = slices.Collect(maps.Values(byWorkload))
	}
	switch len(byName) {
	case 1:
		return byName[0], nil
	case 0:
		return "", fmt.Errorf("no pod or workload is named %q; the input has %s", query, someOf(slices.Collect(maps.Keys(in.Workloads))))
	default:
		return "", fmt.Errorf("%q is ambiguous: name one of %s", query, someOf(byName))
	}
}

func someOf(pods []string) string {
	const shown = 5
	slices.Sort(pods)
	switch {
	case len(pods) == 0:
		return "no pods"
	case len(pods) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(pods[:shown], ", "), len(pods)-shown)
	default:
		return strings.Join(pods, ", ")
	}
}
