package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/internal/model"
)

// A Gang is a group with the members that count, each kind in the order of their names.
type Gang struct {
	model.Group
	Pending, Bound []*corev1.Pod
}

// Lacks returns how many more members need a node. Below zero, so many can be spared.
func (g *Gang) Lacks() int { return g.Minimum() - len(g.Bound) }

// Gangs looks up the members of the snapshot's groups, and returns those groups that have any, by name.
func (s Snapshot) Gangs() ([]*Gang, error) {
	if len(s.Groups) == 0 {
		return nil, nil
	}
	gangs, gangOf := make([]*Gang, len(s.Groups)), map[string]*Gang{}
	for i, group := range s.Groups {
		switch {
		case group.Name == "":
			return nil, fmt.Errorf("groups[%d]: name: is empty", i)
		case group.Min < 0:
			return nil, fmt.Errorf("group %q: min: %d is negative", group.Name, group.Min)
		case group.TopologyKey != "" && len(validation.IsQualifiedName(group.TopologyKey)) > 0:
			return nil, fmt.Errorf("group %q: topologyKey: %q is not a label's key", group.Name, group.TopologyKey)
		}
		gangs[i] = &Gang{Group: group}
		for _, name := range group.Pods {
			if !strings.Contains(name, "/") {
				return nil, fmt.Errorf("group %q: pods: %q is not of the form namespace/name", group.Name, name)
			}
			if other := gangOf[name]; other != nil {
				return nil, fmt.Errorf("group %q: pods: %q is already in group %q", group.Name, name, other.Name)
			}
			gangOf[name] = gangs[i]
		}
	}
	for _, pod := range s.Pods {
		if pod == nil || Finished(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		if g := gangOf[Key(pod)]; g != nil && pod.Spec.NodeName == "" {
			g.Pending = append(g.Pending, pod)
		} else if g != nil {
			g.Bound = append(g.Bound, pod)
		}
	}
	gangs = slices.DeleteFunc(gangs, func(g *Gang) bool { return len(g.Pending)+len(g.Bound) == 0 })
	byName := func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(Namespace(a), Namespace(b)), cmp.Compare(a.Name, b.Name))
	}
	for _, g := range gangs {
		slices.SortFunc(g.Pending, byName)
		slices.SortFunc(g.Bound, byName)
	}
	slices.SortFunc(gangs, func(a, b *Gang) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return cmp.Compare(slices.Min(a.Pods), slices.Min(b.Pods))
	})
	return gangs, nil
}
