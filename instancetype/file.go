package instancetype

import (
	"encoding/json"
	"errors"
	"fmt"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/units"
)

// formatVersion is the newest file format that Read knows, and the one that Write makes.
const formatVersion = 1

// The file's types differ from the public ones in telling an absent value from a zero,
// and in leaving quantities as text until an error can name their type.
type (
	catalogFile struct {
		Version       *int          `json:"version"       yaml:"version"`
		Source        string        `json:"source"        yaml:"source"`
		Currency      string        `json:"currency"      yaml:"currency"`
		InstanceTypes []fileType    `json:"instanceTypes" yaml:"instanceTypes"`
		DefaultPools  []DefaultPool `json:"defaultPools"  yaml:"defaultPools"`
	}
	fileType struct {
		Name         string            `json:"name"         yaml:"name"`
		Labels       map[string]string `json:"labels"       yaml:"labels"`
		Capacity     fileResources     `json:"capacity"     yaml:"capacity"`
		Overhead     fileResources     `json:"overhead"     yaml:"overhead"`
		VolumeLimits map[string]int32  `json:"volumeLimits" yaml:"volumeLimits"`
		Devices      []fileDevice      `json:"devices"      yaml:"devices"`
		Offerings    []*fileOffering   `json:"offerings"    yaml:"offerings"`
	}
	fileOffering struct {
		Zone             string            `json:"zone"         yaml:"zone"`
		CapacityType     string            `json:"capacityType" yaml:"capacityType"`
		Price            *float64          `json:"price"        yaml:"price"`
		Unavailable      bool              `json:"unavailable"  yaml:"unavailable"`
		InterruptionRate float64           `json:"interruptionRate" yaml:"interruptionRate"`
		Labels           map[string]string `json:"labels"       yaml:"labels"`
		Count            *int32            `json:"count"        yaml:"count"`
	}
	fileResources map[corev1.ResourceName]quantityText
	quantityText  string
)

func refuseNewer(version *int) error {
	if version != nil && *version > formatVersion {
		return fmt.Errorf("version: %d is newer than this nodepack, which reads up to version %d", *version, formatVersion)
	}
	return nil
}

func (f *catalogFile) catalog() (*Catalog, error) {
	if f.Version != nil && *f.Version < 1 {
		return nil, fmt.Errorf("version: %d is not a format version; the first is 1", *f.Version)
	}
	if f.InstanceTypes == nil {
		return nil, errors.New("instanceTypes: is missing")
	}
	catalog := &Catalog{Source: f.Source, Currency: f.Currency, DefaultPools: f.DefaultPools}
	catalog.InstanceTypes = make([]InstanceType, len(f.InstanceTypes))
	for i := range f.InstanceTypes {
		var err error
		if catalog.InstanceTypes[i], err = f.InstanceTypes[i].instanceType(); err != nil {
			return nil, fmt.Errorf("%s: %w", describeType(i, f.InstanceTypes[i].Name), err)
		}
	}
	return catalog, nil
}

func (f *fileType) instanceType() (InstanceType, error) {
	t := InstanceType{Name: f.Name, Labels: sharedLabels(f.Labels), VolumeLimits: f.VolumeLimits}
	var err error
	if t.Capacity, err = f.Capacity.parse(); err != nil {
		return t, fmt.Errorf("capacity%w", err)
	}
	if t.Overhead, err = f.Overhead.parse(); err != nil {
		return t, fmt.Errorf("overhead%w", err)
	}
	if t.Devices, err = parseDevices(f.Devices); err != nil {
		return t, err
	}
	if f.Offerings == nil {
		return t, errors.New("offerings: is missing, so the type has no price")
	}
	t.Offerings = make([]Offering, len(f.Offerings))
	for i, o := range f.Offerings {
		if o == nil || o.Price == nil {
			return t, fmt.Errorf("offerings[%d].price: is missing", i)
		}
		t.Offerings[i] = Offering{
			Zone: shared(o.Zone), CapacityType: shared(o.CapacityType), Price: *o.Price,
			Unavailable: o.Unavailable, InterruptionRate: o.InterruptionRate, Labels: o.Labels, Count: o.Count,
		}
	}
	return t, nil
}

// shared returns one copy for equal strings. A catalog repeats a few keys and zones thousands of times, and whoever
// indexes it would otherwise fetch each copy from memory to compare it.
func shared[S ~string](text S) S { return unique.Make(text).Value() }

func sharedLabels(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	copied := make(map[string]string, len(labels))
	for key, value := range labels {
		copied[shared(key)] = shared(value)
	}
	return copied
}

func (f fileResources) parse() (corev1.ResourceList, error) {
	var list corev1.ResourceList
	if f != nil {
		list = make(corev1.ResourceList, len(f))
	}
	err := firstFault(f, func(name corev1.ResourceName, text quantityText) (err error) {
		list[shared(name)], err = units.Parse(string(text))
		return err
	})
	return list, err
}

// UnmarshalJSON takes a string or a bare number.
func (q *quantityText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(q))
	}
	*q = quantityText(data)
	return nil
}
