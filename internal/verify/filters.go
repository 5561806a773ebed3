package verify

import (
	"fmt"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
)

// Filters judge one binding at a time as kube-scheduler would: by the pods that are bound and the nodes that exist,
// with Kubernetes' own reading of spread.
type Filters struct {
	pending map[string]*pod
	nodes   map[string]*node
	tally   *tally
}

// NewFilters reads a cluster. It needs no catalog, since it buys nothing.
func NewFilters(req model.Request) (*Filters, error) {
	req.Launching = nil
	c, err := read(Input{Request: req, Catalog: &instancetype.Catalog{}, asItIs: true})
	if err != nil {
		return nil, err
	}
	f := &Filters{pending: map[string]*pod{}, nodes: nodesByName(c.existing), tally: c.newTally(c.existing)}
	for _, p := range c.pending {
		f.pending[p.name] = p
	}
	return f, nil
}

// Refusal returns the first [Fault] for which a pending pod may not be bound to a node now, or nil.
func (f *Filters) Refusal(podName, nodeName string) (refusal error) {
	p, n := f.pending[podName], f.nodes[nodeName]
	if p == nil || n == nil {
		return fmt.Errorf("pod %q is not pending, or node %q does not exist", podName, nodeName)
	}
	report := func(rule Rule, format string, args ...any) {
		if refusal == nil {
			refusal = Fault{rule, fmt.Sprintf(format, args...)}
		}
	}
	n.placed = []*pod{p}
	defer func() { n.placed = nil }()
	checkNode(n, report)
	if len(p.disks) > 0 {
		checkSharedClaims(f.tally.nodes, report)
	}
	f.tally.checkTurn(p, n, false, report)
	if key, broken := f.tally.repelled(p, n); broken {
		report(RuleAntiAffinity, "pod %q on node %q shares its %q with a pod that it avoids or that avoids it", p.name, n.Name, key)
	}
	return refusal
}

// Bind notes a binding that had no [Filters.Refusal].
func (f *Filters) Bind(podName, nodeName string) {
	p, n := f.pending[podName], f.nodes[nodeName]
	delete(f.pending, podName)
	p.role, n.residents = bound, append(n.residents, p)
	f.tally.add(p, n, 1)
}
