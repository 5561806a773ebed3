package report

import (
	"io"
	"strconv"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
)

// WriteExplanation writes where a pod went, or why it went nowhere, for a terminal.
func WriteExplanation(w io.Writer, e *binpack.Explanation) error {
	t := newText(w)
	switch {
	case e.Unschedulable != nil:
		t.line(red, "%s cannot be placed (%s)", e.Pod, e.Unschedulable.Cause)
		t.line(plain, "  %s", e.Unschedulable.Reason)
	case e.NewNode != nil:
		node := e.NewNode
		t.line(bold, "%s goes on a new %s node", e.Pod, node.InstanceType)
		for _, fact := range [][2]string{{"pool", node.Pool}, {"zone", node.Zone}, {"capacity", node.CapacityType}, {"labels", labels.Set(node.Labels).String()}} {
			if fact[1] != "" {
				t.line(plain, "  %-9s %s", fact[0], fact[1])
			}
		}
	case e.Node != "":
		t.line(bold, "%s has its place on the existing node %s", e.Pod, e.Node)
	default:
		t.line(bold, "%s needs no place", e.Pod)
	}

	if len(e.Steps) > 0 {
		anyNodes := lo.SomeBy(e.Steps, func(step binpack.Narrowing) bool { return step.Nodes > 0 })
		g := newGrid("rrl", "OFFERINGS", "NODES", "LEFT AFTER")
		for _, step := range e.Steps {
			g.add(strconv.Itoa(step.Offerings), lo.Ternary(anyNodes, strconv.Itoa(step.Nodes), ""), step.Rule)
		}
		t.table(g)
	}
	writeList(t, "Its claims take:", lo.Map(e.Devices, describeDevices))
	writeList(t, "It gave up:", lo.Map(e.Relaxed, func(r binpack.Relaxation, _ int) string { return r.Rule }))
	writeList(t, "Learned from the cluster:", e.Learned)
	writeList(t, "Suggestions:", e.Suggestions)
	return t.flush(w)
}

func writeList(t *text, title string, items []string) {
	if len(items) == 0 {
		return
	}
	t.paragraph()
	t.line(bold, "%s", title)
	for _, item := range items {
		t.line(plain, "  - %s", item)
	}
}
