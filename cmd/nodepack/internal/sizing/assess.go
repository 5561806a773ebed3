package sizing

import (
	"context"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

// Assess says what the running cluster risks, and whether it would survive the loss of each kind of domain.
func (in *Input) Assess(ctx context.Context, packer *binpack.Packer, domains []binpack.Domain) (report.Assessment, error) {
	risk, err := packer.Risk(in.Request, &binpack.Plan{})
	if err != nil {
		return report.Assessment{}, err
	}
	a := report.Assessment{Risk: (*report.Risk)(risk), Doubts: in.Doubts()}
	for _, domain := range domains {
		survival, err := packer.Survival(ctx, in.Request, domain)
		if err != nil {
			return report.Assessment{}, err
		}
		if a.Survival = append(a.Survival, survival); survival.Interrupted {
			break
		}
	}
	return a, nil
}
