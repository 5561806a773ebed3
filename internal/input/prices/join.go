package prices

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/instancetype"
)

// A join is one pass over an Importer's facts, for one provider and region.
type join struct {
	*Importer
	provider Provider
	conventions
	region     string
	currencies map[string]bool
}

// Catalog joins the sizes with their prices. The warnings say what was left out or assumed, also after an error.
func (im *Importer) Catalog() (catalog *instancetype.Catalog, warnings []string, err error) {
	j := join{Importer: im, currencies: map[string]bool{}}
	j.sizeAWSTypes()
	if err = j.chooseProvider(); err == nil {
		err = j.chooseRegion()
	}
	if err == nil {
		catalog, err = j.catalog()
	}
	return catalog, im.notes.lines(), err
}

func (j *join) chooseProvider() error {
	if j.options.Provider != "" {
		j.providers[j.options.Provider] = true
	}
	if len(j.providers) > 1 {
		return fmt.Errorf("a catalog is for one cloud, not for %s", listOf(j.providers))
	}
	for provider := range j.providers {
		var known bool
		if j.conventions, known = provider.conventions(); !known {
			return fmt.Errorf("cloud %q is unknown", provider)
		}
		j.provider = provider
	}
	return nil
}

// chooseRegion insists on one, because a cluster cannot mix them.
func (j *join) chooseRegion() error {
	var regions map[string]bool
	for _, mentioned := range []map[string]bool{j.regions, j.nodeRegions, j.priceRegions} {
		if delete(mentioned, ""); len(regions) == 0 {
			regions = mentioned
		}
	}
	// A feed of spot prices covers all regions, and so does not say which is meant.
	onDemand := lo.FilterMap(lo.Flatten(lo.Values(j.prices)), func(p price, _ int) (string, bool) { return p.region, p.capacityType == instancetype.OnDemand })
	if onDemand = lo.Uniq(onDemand); j.options.Region == "" && len(j.regions)+len(j.nodeRegions) == 0 && len(onDemand) == 1 && onDemand[0] != "" {
		regions = map[string]bool{onDemand[0]: true}
	} else if len(onDemand) > 0 && j.options.Region != "" && regions[j.options.Region] && !lo.Some(onDemand, []string{"", j.options.Region}) {
		j.notes.add("the files have no on-demand prices for this region", j.options.Region)
	}
	switch j.region = j.options.Region; {
	case j.region != "" && len(regions) > 0 && !regions[j.region]:
		return fmt.Errorf("region %q is not in the files, which cover %s", j.region, listOf(regions))
	case j.region == "" && len(regions) > 1:
		return fmt.Errorf("the files cover several regions; choose one with --region: %s", listOf(regions))
	case j.region == "":
		j.region = lo.FirstOrEmpty(lo.Keys(regions))
	}
	return nil
}

func (j *join) catalog() (*instancetype.Catalog, error) {
	catalog := &instancetype.Catalog{}
	names := lo.UniqKeys(keysOf(j.sizes), keysOf(j.rows), keysOf(j.nodes), keysOf(j.prices))
	for _, name := range slices.Sorted(slices.Values(names)) {
		t, err := j.instanceType(name)
		if err != nil {
			return nil, err
		}
		if len(t.Offerings) > 0 {
			catalog.InstanceTypes = append(catalog.InstanceTypes, t)
		}
	}
	for list, seen := range j.lastPage {
		if !seen {
			j.notes.add("these lists go on in a page that is missing", list)
		}
	}
	if len(catalog.InstanceTypes) == 0 {
		return nil, errors.New("no type has both a size and a price")
	}
	delete(j.currencies, "")
	if len(j.currencies) > 1 {
		return nil, fmt.Errorf("the prices are in several currencies: %s", listOf(j.currencies))
	}
	catalog.Source, catalog.DefaultPools = "imported prices", defaultPools(catalog)
	catalog.Currency = listOf(j.currencies)
	if about := lo.Compact([]string{string(j.provider), j.region, listOf(j.currencies)}); len(about) > 0 {
		catalog.Source += " (" + strings.Join(about, ", ") + ")"
	}
	if err := catalog.Validate(); err != nil {
		return nil, err
	}
	return catalog, nil
}

func keysOf[V any](m map[string]V) map[string]struct{} { return lo.Keyify(lo.Keys(m)) }

// instanceType returns a type with no offerings where it is left out.
func (j *join) instanceType(name string) (instancetype.InstanceType, error) {
	quotes := j.quotesFor(name, j.region)
	t, err := j.shape(name)
	if err != nil {
		return t, err
	}
	if t.Capacity == nil {
		if len(quotes) > 0 || j.rows[name] != nil {
			j.notes.add("left out, as no file gives their size", name)
		}
		return t, nil
	}
	if j.provider == Azure && j.nodes[name] == nil && aksRefuses(&t) {
		j.notes.add("left out, as they are too small for AKS", name)
		return t, nil
	}
	slots, offered := j.slots(name, quotes)
	if !offered {
		j.notes.add("left out, as they are not on offer in this region or these zones", name)
		return t, nil
	}
	counted := map[quoteKey]bool{}
	for _, o := range slots {
		p, ok := quotes.at(o.Zone, o.CapacityType)
		if !ok {
			continue
		}
		key := quoteKey{p.zone, p.capacityType}
		if counted[key] {
			return t, fmt.Errorf("%.100q: has one count for several zones; give each zone a row", name)
		}
		counted[key] = p.count != nil
		o.Price, o.Count = p.amount, p.count
		t.Offerings = append(t.Offerings, o)
		j.currencies[p.currency] = true
		j.noteDoubts(name, p)
	}
	if len(t.Offerings) == 0 {
		j.notes.add("left out, as they have no price", name)
	}
	return t, nil
}

func (j *join) noteDoubts(name string, p price) {
	if p.standing == lapsed {
		j.notes.add("their newest price has lapsed", name)
	}
	if p.amount == 0 {
		j.notes.add("priced at 0, so plans take them as free", name)
	}
}

// shape returns a type without offerings. A real node beats the cloud's description, which beats a table's.
func (j *join) shape(name string) (t instancetype.InstanceType, err error) {
	row, nodes := cmp.Or(j.rows[name], &tableSize{}), j.nodes[name]
	switch {
	case j.sizes[name] != nil:
		t = j.estimate(j.sizes[name], row)
	case nodes != nil:
		t = instancetype.InstanceType{Capacity: corev1.ResourceList{}, Overhead: corev1.ResourceList{}}
	case row.sized():
		if t, err = j.tableType(name, row); err != nil {
			return t, err
		}
	default:
		return t, nil
	}
	t.Name = name
	if nodes != nil {
		t.Labels = lo.Assign(t.Labels, nodes.Labels)
	}
	row.amend(&t)
	if nodes != nil {
		t.Capacity, t.Overhead = nodes.Capacity, nodes.Overhead
	}
	if j.provider == AWS {
		t.Devices = instancetype.NVIDIADevices(&t)
	}
	if j.region != "" {
		t.Labels[corev1.LabelTopologyRegion] = j.region
	}
	return t, nil
}

func (j *join) estimate(s *size, row *tableSize) instancetype.InstanceType {
	machine := s.machine
	machine.MaxPods, machine.DiskGiB = cmp.Or(row.pods, j.options.MaxPods), cmp.Or(row.diskMiB>>10, j.options.DiskGiB)
	t := instancetype.InstanceType{Labels: s.labels, VolumeLimits: s.volumeLimits}
	t.Capacity, t.Overhead = j.resources(machine)
	for name, count := range s.devices {
		if count > 0 {
			t.Capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return t
}
