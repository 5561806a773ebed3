package report

import (
	"encoding/json"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

// The library names a remedy as a guarantee. The command's readers get the flag that asks for it, in files too.

func flagFor(g binpack.Guarantee) string {
	if g.Kind == "" {
		return ""
	}
	return "--" + g.String()
}

type fileExposure struct {
	binpack.Exposure
	Remedy string `json:"remedy,omitempty"`
}

func fileExposures(exposures []binpack.Exposure) []fileExposure {
	return lo.Map(exposures, func(e binpack.Exposure, _ int) fileExposure { return fileExposure{e, flagFor(e.Remedy)} })
}

// A Risk is a [binpack.Risk] as the command writes it.
type Risk binpack.Risk

// MarshalJSON writes each remedy as a flag.
func (r *Risk) MarshalJSON() ([]byte, error) {
	type fileShare struct {
		binpack.Share
		Remedy string `json:"remedy,omitempty"`
	}
	share := func(s binpack.Share) fileShare { return fileShare{s, flagFor(s.Remedy)} }
	return json.Marshal(struct {
		binpack.Risk
		Exposed    []fileExposure `json:"exposed"`
		Node       fileShare      `json:"node,omitzero"`
		Zone       fileShare      `json:"zone,omitzero"`
		SpotMarket fileShare      `json:"spotMarket,omitzero"`
	}{binpack.Risk(*r), fileExposures(r.Exposed), share(r.Node), share(r.Zone), share(r.SpotMarket)})
}

type fileStep struct {
	binpack.Step
	Gathers []fileExposure `json:"gathers,omitempty"`
}

func fileSteps(steps []binpack.Step) []fileStep {
	return lo.Map(steps, func(s binpack.Step, _ int) fileStep { return fileStep{s, fileExposures(s.Gathers)} })
}
