package binpack

import "github.com/nodepack/nodepack/internal/cluster"

// HasGuarantees reports whether an option asks for a guarantee. [Packer.Pack] may then buy spare nodes though no pod is pending,
// as it may for [Request.Headroom], so a controller should call it whenever the cluster has changed.
func (p *Packer) HasGuarantees() bool { return p.engine.Guards(cluster.Snapshot{}) }
