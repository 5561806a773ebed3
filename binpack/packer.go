package binpack

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A Packer computes plans for one catalog and set of pools. It is immutable and safe for concurrent use.
type Packer struct {
	config
	catalog *instancetype.Catalog
}

// New prepares a catalog and pools for packing. It is quick enough to call whenever prices change.
// The caller must not change either while the Packer is in use.
func New(catalog *instancetype.Catalog, options ...Option) (*Packer, error) {
	c := config{objective: ObjectiveCost, effort: EffortDefault, preferences: PreferencesBalanced, maxOptions: defaultMaxOptions}
	for _, option := range options {
		option(&c)
	}
	if len(c.pools) == 0 {
		c.pools = []constraints.Pool{{Name: "default"}}
	}
	return &Packer{config: c, catalog: catalog}, catalog.Validate()
}

// Pack places the request's pending pods.
func (p *Packer) Pack(ctx context.Context, req Request) (*Plan, error) {
	return nil, errors.ErrUnsupported
}

// Template returns the node that a launch would give once it is ready: its labels, the pool's taints
// without the startup ones, capacity and allocatable. The name is its hostname too.
func (p *Packer) Template(name string, spec NodeSpec) (*corev1.Node, error) {
	return nil, errors.ErrUnsupported
}
