package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/units"
)

func validatePools(catalog *instancetype.Catalog, pools []constraints.Pool) error {
	names := map[string]bool{}
	for i, p := range pools {
		if p.Name == "" {
			return fmt.Errorf("pools[%d]: name: is empty", i)
		}
		err := cmp.Or(validateRequirements("requirements", p.Requirements), validateRequirements("members", p.Members),
			validateLabels("labels", p.Labels), validateLabels("defaults", p.Defaults), validateCaps(catalog, "limits", p.Limits),
			validateTaints("taints", p.Taints), validateTaints("startupTaints", p.StartupTaints), validateSizes(p.Sizes))
		if fault := p.Disruption.Validate(); fault != nil {
			err = fmt.Errorf("disruption.%w", fault)
		}
		_, setsHostname := p.Labels[corev1.LabelHostname]
		switch {
		case names[p.Name]:
			err = errors.New("name: is used twice")
		case len(validation.IsValidLabelValue(p.Name)) > 0:
			err = fmt.Errorf("name: becomes the label %s, so it %s", constraints.LabelPool, labelValueRule)
		case p.OS != "" && p.OS != string(corev1.Linux) && p.OS != string(corev1.Windows):
			err = fmt.Errorf("os: %.40q is neither linux nor windows", p.OS)
		case min(p.MaxPods, p.PodsPerCore, p.MinNodes) < 0:
			err = errors.New("maxPods, podsPerCore or minNodes: is negative")
		case setsHostname || slices.ContainsFunc(p.Requirements, func(r constraints.Requirement) bool { return r.Key == corev1.LabelHostname }):
			err = fmt.Errorf("labels or requirements: %s differs for each node, so a pool cannot set it", corev1.LabelHostname)
		}
		if names[p.Name] = true; err != nil {
			return fmt.Errorf("pool %q: %w", p.Name, err)
		}
	}
	return nil
}

func validateLimits(catalog *instancetype.Catalog, limits []constraints.Limit) error {
	names := map[string]bool{}
	for i, l := range limits {
		err := cmp.Or(validateRequirements("selector", l.Selector), validateCaps(catalog, "resources", l.Resources))
		if l.Name != "" && names[l.Name] {
			err = errors.New("name: is used twice")
		}
		if names[l.Name] = true; err != nil {
			return fmt.Errorf("limits[%d] %q: %w", i, l.Name, err)
		}
	}
	return nil
}

func validateRequirements(field string, requirements []constraints.Requirement) error {
	for i, r := range requirements {
		if err := r.Validate(); err != nil {
			return fmt.Errorf("%s[%d].%w", field, i, err)
		}
		if err := checkLabel(r.Key, ""); err != nil {
			return fmt.Errorf("%s[%d]: %w", field, i, err)
		}
	}
	return nil
}

func validateLabels(field string, labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := checkLabel(key, labels[key]); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}

const labelValueRule = "must be up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"

// checkLabel refuses what an API server would refuse on a node.
func checkLabel(key, value string) error {
	switch {
	case len(validation.IsQualifiedName(key)) > 0:
		return fmt.Errorf("%.100q is not a key such as team or example.com/team", key)
	case len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Errorf("the value %.100q of %s %s", value, key, labelValueRule)
	default:
		return nil
	}
}

var usualCaps = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods, constraints.ResourceNodes,
}

// validateCaps refuses a limit that could never count anything. A vendor's resource that the catalog lacks passes,
// since running nodes may have it, unless it is a slip away from one that the catalog has.
func validateCaps(catalog *instancetype.Catalog, field string, caps corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(caps)) {
		if slices.Contains(usualCaps, name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			continue
		}
		known := map[corev1.ResourceName]bool{}
		for i := range catalog.InstanceTypes {
			for held := range catalog.InstanceTypes[i].Capacity {
				known[held] = true
			}
		}
		if known[name] {
			continue
		}
		for _, meant := range slices.Concat(usualCaps, slices.Sorted(maps.Keys(known))) {
			if stem(meant) == stem(name) {
				return fmt.Errorf("%s: %.100q limits nothing; did you mean %q?", field, name, meant)
			}
		}
		if !units.IsExtended(name) || checkLabel(string(name), "") != nil {
			return fmt.Errorf("%s: %.100q limits nothing; use one of %v, or a resource such as nvidia.com/gpu", field, name, usualCaps)
		}
	}
	return units.CheckList(field, caps)
}

// stem drops what people most often get wrong in a resource's name: its case, its plural and a ResourceQuota's prefix.
func stem(name corev1.ResourceName) string {
	text := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(string(name)), "requests."), "limits.")
	return strings.TrimSuffix(text, "s")
}
