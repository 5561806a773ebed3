package constraints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

func TestRequirementMatches(t *testing.T) {
	const absent = "absent"
	for operator, want := range map[corev1.NodeSelectorOperator][]string{
		"In": {"5"}, "NotIn": {"4", "10", "five", "", absent},
		"Exists": {"4", "5", "10", "five", ""}, "DoesNotExist": {absent},
		"Gt": {"10"}, "Gte": {"5", "10"}, "Lt": {"4"}, "Lte": {"4", "5"},
		"Near": nil,
	} {
		r := constraints.Requirement{Key: "generation", Operator: operator, Values: []string{"5"}}
		var passing []string
		for _, value := range []string{"4", "5", "10", "five", "", absent} {
			if r.Matches(value, value != absent) {
				passing = append(passing, value)
			}
		}
		assert.Equal(t, want, passing, operator)
	}
}

func TestRequirementValidate(t *testing.T) {
	for want, r := range map[string]constraints.Requirement{
		"key: is empty":                    {Operator: "Exists"},
		"minValues: -1 is negative":        {Key: "k", Operator: "Exists", MinValues: -1},
		"values: NotIn needs at least one": {Key: "k", Operator: "NotIn"},
		"values: Exists takes none":        {Key: "k", Operator: "Exists", Values: []string{"v"}},
		`operator: "in" is unknown`:        {Key: "k", Operator: "in", Values: []string{"v"}},

		`values: Gt needs one whole number of 0 or more, not ["1.5"]`:    {Key: "k", Operator: "Gt", Values: []string{"1.5"}},
		`values: Lte needs one whole number of 0 or more, not ["1" "2"]`: {Key: "k", Operator: "Lte", Values: []string{"1", "2"}},
	} {
		assert.EqualError(t, r.Validate(), want)
	}
	assert.NoError(t, constraints.Requirement{Key: "k", Operator: "Gte", Values: []string{"0"}, MinValues: 2}.Validate())
}
