package binpack

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// packingJSON is a packing in the plan file, which spells out the counts for its readers.
type packingJSON struct {
	NodeSpec
	Price               float64   `json:"price"`
	InstanceTypeOptions []string  `json:"instanceTypeOptions"`
	OptionPrices        []float64 `json:"optionPrices"`
	NodeCount           int       `json:"nodeCount"`
	PodCount            int       `json:"podCount"`
	Resources           Resources `json:"resources"`
	DaemonSets          []string  `json:"daemonSets,omitempty"`
	Nodes               []Node    `json:"nodes"`
}

// MarshalJSON writes the packing as the plan file has it.
func (p Packing) MarshalJSON() ([]byte, error) {
	prices := each(p.Options, func(o InstanceTypeOption) float64 { return o.Price })
	return json.Marshal(packingJSON{
		NodeSpec: p.NodeSpec, Price: p.Price, InstanceTypeOptions: p.optionNames(), OptionPrices: prices,
		NodeCount: p.NodeCount(), PodCount: p.PodCount(), Resources: p.Resources, DaemonSets: p.DaemonSets, Nodes: p.Nodes,
	})
}

// UnmarshalJSON reads a packing from a plan file, and refuses one whose counts contradict its nodes.
func (p *Packing) UnmarshalJSON(data []byte) error {
	var file packingJSON
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	*p = Packing{NodeSpec: file.NodeSpec, Price: file.Price, Resources: file.Resources, DaemonSets: file.DaemonSets, Nodes: file.Nodes}
	if file.NodeCount != p.NodeCount() || file.PodCount != p.PodCount() {
		return fmt.Errorf("packing of %q: nodeCount %d and podCount %d, but it lists %d nodes and %d pods",
			p.InstanceType, file.NodeCount, file.PodCount, p.NodeCount(), p.PodCount())
	}
	for i, name := range file.InstanceTypeOptions {
		p.Options = append(p.Options, InstanceTypeOption{InstanceType: name})
		if i < len(file.OptionPrices) {
			p.Options[i].Price = file.OptionPrices[i]
		}
	}
	return nil
}

// MarshalText writes the guarantee as [Guarantee.String] does.
func (g Guarantee) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads what [Guarantee.MarshalText] writes, also after the two dashes that the command's files put before a remedy.
// A kind from a later release is kept as it is.
func (g *Guarantee) UnmarshalText(text []byte) (err error) {
	kind, value, _ := strings.Cut(strings.TrimPrefix(string(text), "--"), " ")
	if GuaranteeKind(kind) != GuaranteeMaxShare {
		*g = Guarantee{Kind: GuaranteeKind(kind), Domain: Domain(value)}
		return nil
	}
	keys, fraction, _ := strings.Cut(value, "=")
	*g = Guarantee{Kind: GuaranteeMaxShare, Keys: keys}
	if g.Fraction, err = strconv.ParseFloat(fraction, 64); err != nil {
		return fmt.Errorf("guarantee %.80q: is not of the form %q", text, "max-share KEYS=FRACTION")
	}
	return nil
}

// UnmarshalJSON reads a relaxation from a plan file. One without the field "guarantee" names it at the start of its rule.
func (r *Relaxation) UnmarshalJSON(data []byte) error {
	type fields Relaxation
	if err := json.Unmarshal(data, (*fields)(r)); err != nil {
		return err
	}
	if r.Kind != RelaxedGuarantee || r.Guarantee.Kind != "" {
		return nil
	}
	name, _, _ := strings.Cut(r.Rule, ":")
	return r.Guarantee.UnmarshalText([]byte(name))
}
