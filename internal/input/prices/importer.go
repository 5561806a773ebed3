// Package prices makes a catalog from the files that people have: the clouds' exports of sizes and prices,
// CSV tables and Node objects. Each reader adds facts to an [Importer], which joins them by type name.
package prices

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/decode"
)

const (
	maxFileBytes = 256 << 20
	maxTypes     = 100_000
	// No real figure comes near maxFigure, and the overhead formulas cannot overflow below it.
	maxFigure = 1 << 30
)

// Options say what the files do not.
type Options struct {
	// Provider gives its overhead and labels to sizes from a table. Empty means that of the other files, if any.
	Provider Provider
	// Region picks one where the files cover several.
	Region string
	// Zones narrows the zones that the files give, and stands in where they give none.
	Zones []string
	// MaxPods and DiskGiB are the nodes' settings. Zero means the provider's default.
	MaxPods, DiskGiB int64
	// Now picks among dated prices.
	Now time.Time
}

// An Importer gathers facts from files, in any order.
type Importer struct {
	options   Options
	providers map[Provider]bool
	// The regions that lists of types, nodes and prices mention.
	regions, nodeRegions, priceRegions map[string]bool

	sizes map[string]*size
	rows  map[string]*tableSize
	nodes map[string]*instancetype.InstanceType
	// sketches are the sizes that price lists give. hasTypeList is set if a cloud's own list of types was read.
	sketches    map[string]*tableSize
	hasTypeList bool
	places      map[string]map[place]bool
	prices      map[string][]price
	quoted      map[tableQuote]price

	// zoneLabels holds the other names that running nodes have for each zone.
	zoneLabels map[string]map[string]string

	// lastPage says, for each kind of paged reply, whether one without a next page was seen.
	lastPage map[string]bool
	notes    notes
}

// A size is a machine type as its cloud describes it.
type size struct {
	machine      instancetype.Machine
	labels       map[string]string
	devices      map[corev1.ResourceName]int64
	volumeLimits map[string]int32
	noSpot       bool
}

// A place is where a type can be launched. Its zone is empty where only the region is known.
type place struct{ region, zone string }

// NewImporter returns an Importer with no facts yet.
func NewImporter(options Options) *Importer {
	return &Importer{
		options:   options,
		providers: map[Provider]bool{}, regions: map[string]bool{}, nodeRegions: map[string]bool{}, priceRegions: map[string]bool{},
		sizes: map[string]*size{}, rows: map[string]*tableSize{}, nodes: map[string]*instancetype.InstanceType{},
		places: map[string]map[place]bool{}, prices: map[string][]price{}, quoted: map[tableQuote]price{},
		sketches: map[string]*tableSize{}, zoneLabels: map[string]map[string]string{}, lastPage: map[string]bool{}, notes: notes{},
	}
}

var (
	jsonStart  = regexp.MustCompile(`^(\{|\[\s*[\[\]{"])`)
	offerStart = regexp.MustCompile(`^\s*\{[^{]*"offerCode"`)
	yamlObject = regexp.MustCompile(`(?m)^[- ]*"?apiVersion"?: `)
)

// Read adds the facts in one file, whose kind it tells from the content. Errors start with name.
func (im *Importer) Read(name string, r io.Reader) error {
	if err := im.read(r); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (im *Importer) read(r io.Reader) error {
	head, r, err := decode.Head(r)
	switch {
	case err != nil:
		return err
	case offerStart.Match(head):
		return im.readAWSOffer(r)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return errors.New("is compressed; unpack it with gunzip, or fetch it with curl --compressed")
	}
	data, err := decode.Text(r, maxFileBytes)
	switch text := bytes.TrimSpace(data); {
	case err != nil:
		return err
	case len(text) == 0:
		return errors.New("is empty")
	case jsonStart.Match(text):
		return im.readJSON(data)
	case yamlObject.Match(data):
		return im.readNodes(data)
	}
	return im.readTable(data)
}

func (im *Importer) addSize(name string, s *size) error {
	if name == "" {
		return errors.New("has no name")
	}
	m := s.machine
	if m.CPUs <= 0 || m.MemoryMiB <= 0 {
		return fmt.Errorf("%.100q: has no CPU count or no memory size", name)
	}
	figures := append(slices.Collect(maps.Values(s.devices)), m.CPUs, m.MemoryMiB, m.Interfaces, m.AddressesPerInterface, m.Interfaces*m.AddressesPerInterface)
	if slices.Min(figures) < 0 || slices.Max(figures) > maxFigure {
		return fmt.Errorf("%.100q: has a size or a count that is negative or above %d", name, maxFigure)
	}
	im.sizes[name], im.hasTypeList = s, true
	return checkTypeCount(len(im.sizes))
}

func checkTypeCount(n int) error {
	if n > maxTypes {
		return fmt.Errorf("has more than the limit of %d types", maxTypes)
	}
	return nil
}

func (im *Importer) addPlace(name string, at place) {
	if im.places[name] == nil {
		im.places[name] = map[place]bool{}
	}
	im.places[name][at] = true
	im.regions[at.region] = true
}

// notes gathers what the user should know: for each sentence, the names that it is about.
type notes map[string]map[string]bool

func (n notes) add(sentence, name string) {
	if n[sentence] == nil {
		n[sentence] = map[string]bool{}
	}
	n[sentence][name] = true
}

func (n notes) lines() []string {
	var lines []string
	for _, sentence := range slices.Sorted(maps.Keys(n)) {
		lines = append(lines, sentence+": "+listOf(n[sentence]))
	}
	return lines
}

// listOf names a set's first members and counts the rest.
func listOf[S ~string](set map[S]bool) string {
	const shown = 30
	var names []string
	for _, name := range slices.Sorted(maps.Keys(set))[:min(len(set), shown)] {
		names = append(names, fmt.Sprintf("%.100s", name))
	}
	if len(set) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(set)-shown))
	}
	return strings.Join(names, ", ")
}
