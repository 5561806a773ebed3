package constraints

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Inclusive comparisons, which pools and limits may use and pods may not.
const (
	OpGte corev1.NodeSelectorOperator = "Gte"
	OpLte corev1.NodeSelectorOperator = "Lte"
)

// A Requirement is a test on one node label.
type Requirement struct {
	Key      string                      `json:"key"`
	Operator corev1.NodeSelectorOperator `json:"operator"`
	Values   []string                    `json:"values,omitempty"`
	// MinValues, in a pool's requirements, makes the instance type options of
	// each packing span at least this many values of Key.
	MinValues int `json:"minValues,omitempty" yaml:"minValues"`
}

// Matches reports whether a label passes: present says whether the node has the key at all.
func (r Requirement) Matches(value string, present bool) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	default:
		return present && len(r.Values) == 1 && compares(value, r.Operator, r.Values[0])
	}
}

func compares(value string, operator corev1.NodeSelectorOperator, bound string) bool {
	left, leftErr := strconv.ParseInt(value, 10, 64)
	right, rightErr := strconv.ParseInt(bound, 10, 64)
	if leftErr != nil || rightErr != nil {
		return false
	}
	switch operator {
	case corev1.NodeSelectorOpGt:
		return left > right
	case corev1.NodeSelectorOpLt:
		return left < right
	case OpGte:
		return left >= right
	case OpLte:
		return left <= right
	default:
		return false
	}
}

// String returns the requirement as in "kubernetes.io/arch In [amd64 arm64]".
func (r Requirement) String() string {
	if len(r.Values) == 0 {
		return r.Key + " " + string(r.Operator)
	}
	return r.Key + " " + string(r.Operator) + " [" + strings.Join(r.Values, " ") + "]"
}

// Validate returns the requirement's first fault, starting with the field's name.
func (r Requirement) Validate() error {
	if r.Key == "" {
		return errors.New("key: is empty")
	}
	if r.MinValues < 0 {
		return fmt.Errorf("minValues: %d is negative", r.MinValues)
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(r.Values) == 0 {
			return fmt.Errorf("values: %s needs at least one", r.Operator)
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			return fmt.Errorf("values: %s takes none", r.Operator)
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, OpGte, OpLte:
		if len(r.Values) != 1 || !compares(r.Values[0], OpGte, "0") {
			return fmt.Errorf("values: %s needs one whole number of 0 or more, not %q", r.Operator, r.Values)
		}
	default:
		return fmt.Errorf("operator: %q is unknown", r.Operator)
	}
	return nil
}
