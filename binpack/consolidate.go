package binpack

import (
	"context"
	"errors"
)

// Consolidate returns steps that lower the cost of the request's nodes.
func (p *Packer) Consolidate(ctx context.Context, req Request, disruption Disruption) (*Consolidation, error) {
	return nil, errors.ErrUnsupported
}
