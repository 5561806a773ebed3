// Package operatorkinds says which pods an operator would make for a custom resource. All that it knows of
// operators is in one table, kinds.yaml, and users add rows in the same form. docs/kinds.md describes the form.
package operatorkinds

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// A Table holds the kinds that are understood.
type Table map[schema.GroupKind]*Kind

// A Kind is one row of a table.
type Kind struct {
	ClusterWide bool
	// Scales is set for an autoscaler. Its objects must be described before their targets.
	Scales    bool
	MakesPods bool
	// Inert is set if its objects are read only in case another refers to them.
	Inert    bool
	describe formula
}

// A Workload is what one object asks of a cluster.
type Workload struct {
	// Labels are on all of its pods, and on no others in its namespace.
	Labels map[string]string `json:"labels"`
	// Pods is nil if the object has finished or makes none, and empty if its row found none of the sets that it looked for.
	Pods []PodSet `json:"pods"`
	// Occasional is set if the pods run only now and then.
	Occasional bool `json:"occasional"`
	Suspended  bool `json:"suspended"`
	// Replaces is a workload whose own pods give way to these.
	Replaces *Reference `json:"replaces"`
	Scales   *Scaling   `json:"scales"`
	Gangs    []Gang     `json:"gangs"`
	// Doubt names a setting that bears on the pods and is not modelled.
	Doubt string `json:"doubt"`
	// Misspelt lists the object's fields that are one slip away from a field that its row looked for in vain.
	Misspelt []string `json:"-"`
}

// A PodSet is a number of equal pods.
type PodSet struct {
	// Name is their role, if the object has several.
	Name string `json:"name"`
	// Count is 1 if it is not set.
	Count *int `json:"count"`
	// Labels tell them from the object's other pods.
	Labels map[string]string `json:"labels"`
	// Template is a pod template that has yet to be checked.
	Template json.RawMessage `json:"template"`
}

// A Gang is a group of pods that starts whole: those that name it or, if it has no name, the object's own.
type Gang struct {
	Name string `json:"name"`
	// Min is 0 for all of them.
	Min         int    `json:"min"`
	TopologyKey string `json:"topologyKey"`
}

// A Reference names an object in the same namespace.
type Reference struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// A Scaling keeps another workload's replicas in a range.
type Scaling struct {
	Reference
	Min int `json:"min"`
	Max int `json:"max"`
}

// Surroundings is what an object's pods depend on beside the object.
type Surroundings struct {
	// Peak asks for as many pods as autoscaling allows.
	Peak bool
	// Scale applies the object's autoscaler, if any, to a number of replicas.
	Scale func(replicas int) int
	// Object returns another object of the namespace, or nil.
	Object func(kind, name string) Value
	// Labelled reports whether the namespace has an operator's object of a kind with a label.
	Labelled func(kind, key, value string) bool
}

//go:embed kinds.yaml
var builtinText []byte

// Builtin returns the table of well-known operators. It is shared, and must not be changed.
var Builtin = sync.OnceValue(func() Table {
	table, err := Table{}.With(builtinText)
	if err != nil {
		panic(err)
	}
	return table
})

// row lists the fields of a table's row, so that a misspelt one is refused.
type row struct {
	Group       string
	Kinds       []string
	ClusterWide bool

	Let, If, Labels, Occasional, Suspended, Doubt Value

	Replaces *struct{ If, Kind, Name Value }
	Scales   *struct{ If, Kind, Name, Min, Max Value }
	Gangs    []struct{ Each, Let, If, Name, Min, TopologyKey Value }
	Pods     []struct{ Each, Let, If, Name, Count, Labels, Template Value }
}

// With returns a table with the rows in text too, which replace those for the same kinds.
func (t Table) With(text []byte) (Table, error) {
	var rows []mapping
	if err := yaml.UnmarshalStrict(text, &rows); err != nil {
		return nil, fmt.Errorf("must be a list of rows, each with a group and kinds: %w", err)
	}
	more := maps.Clone(t)
	for i, pattern := range rows {
		if err := more.add(pattern); err != nil {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	return more, nil
}

// topNames are what a formula can read anywhere.
var topNames = []string{"kind", "metadata", "spec", "status", "self", "peak"}

func (t Table) add(pattern mapping) error {
	var r row
	if err := convert(pattern, &r); err != nil {
		return err
	}
	if r.Group == "" || len(r.Kinds) == 0 {
		return errors.New("needs a group and kinds")
	}
	for _, key := range []string{"group", "kinds", "clusterWide"} {
		delete(pattern, key)
	}
	for _, set := range asList(pattern["pods"]) {
		requireWhole(set, "count")
	}
	for _, gang := range asList(pattern["gangs"]) {
		requireWhole(gang, "min")
	}
	requireWhole(pattern["scales"], "min", "max")
	describe, err := compileMapping(pattern, topNames)
	for _, kind := range r.Kinds {
		t[schema.GroupKind{Group: r.Group, Kind: kind}] = &Kind{
			ClusterWide: r.ClusterWide, Scales: r.Scales != nil, MakesPods: len(r.Pods) > 0, describe: describe,
			Inert: r.Scales == nil && len(r.Pods)+len(r.Gangs) == 0,
		}
	}
	return err
}

// requireWhole wraps counts in a check, which can blame the fields that they came from.
func requireWhole(pattern Value, keys ...string) {
	fields, _ := pattern.(mapping)
	for _, key := range keys {
		if source := textOf(fields[key]); source != "" {
			fields[key] = "=whole(" + strings.TrimPrefix(source, "=") + ")"
		}
	}
}

// Describe returns what an object asks for. An error starts with the fields that it is about.
// Spend is given the size of each template, and may refuse it.
func (k *Kind) Describe(object Value, around Surroundings, spend func(bytes int) error) (Workload, error) {
	fields, _ := object.(mapping)
	s := &scope{run: &run{Surroundings: around, spelling: spelling{map[string]bool{}, map[string]string{}}}}
	for _, name := range topNames {
		s = s.with(name, fields[name])
	}
	described, _ := k.describe(s.with("self", object).with("peak", around.Peak)).(mapping)
	if s.err != nil {
		return Workload{}, s.err
	}
	for _, set := range asList(described["pods"]) {
		set, _ := set.(mapping)
		var template Value
		for _, layer := range asList(set["template"]) {
			template = overlay(template, layer)
		}
		text, err := json.Marshal(template)
		if err = cmp.Or(err, spend(len(text))); err != nil {
			return Workload{}, err
		}
		set["template"] = json.RawMessage(text)
	}
	w := Workload{Misspelt: s.spelling.misspelt()}
	err := convert(described, &w)
	return w, err
}
