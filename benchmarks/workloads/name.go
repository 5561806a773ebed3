package workloads

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// largest is the most pods that Kubernetes supports in a cluster.
const largest = 150_000

// lookUp returns the kind and the size in a name such as "web-3000".
func lookUp[Kind any](kinds map[string]Kind, name string) (kind Kind, size int, err error) {
	dash := strings.LastIndex(name, "-")
	kind, known := kinds[name[:max(dash, 0)]]
	size, err = strconv.Atoi(name[dash+1:])
	if !known || err != nil || size < 1 || size > largest {
		return kind, 0, fmt.Errorf("%.80q is not a kind and a size from 1 to %d, such as web-50: the kinds are %s",
			name, largest, strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	return kind, size, nil
}
