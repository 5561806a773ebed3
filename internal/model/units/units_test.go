package units_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/model/units"
)

func TestParseRefusesWhatWouldTakeLong(t *testing.T) {
	for _, text := range []string{"1e-999999999", "1E+100", "-.5e100", strings.Repeat("9", 65), "lots", ""} {
		_, err := units.Parse(text)
		assert.ErrorContains(t, err, "is not a quantity", text)
	}
	for text, want := range map[string]int64{"8Gi": 8 << 30, "1e18": 1e18, "1E": 1e18, "1Ei": 1 << 60, "1000": 1000, "1e-99": 1} {
		quantity, err := units.Parse(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, units.Amount(corev1.ResourceMemory, quantity), text)
	}
}

func TestZeroWithAVastExponentPassesOnlyInAList(t *testing.T) {
	zero := resource.MustParse("0e999999999")
	assert.Error(t, units.Check(corev1.ResourceCPU, zero))
	assert.NoError(t, units.CheckList("requests", corev1.ResourceList{corev1.ResourceCPU: zero}))
}

func TestCheckListNamesTheLeastFaultyKey(t *testing.T) {
	list := corev1.ResourceList{"memory": resource.MustParse("-1"), "cpu": resource.MustParse("2P"), "a": resource.MustParse("2P")}
	assert.EqualError(t, units.CheckList("limits", list), `limits["cpu"]: 2e+15 is too large`)
}
