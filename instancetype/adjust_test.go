package instancetype_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/instancetype"
)

func prices(catalog *instancetype.Catalog) (all []float64) {
	for _, t := range catalog.InstanceTypes {
		for _, o := range t.Offerings {
			all = append(all, o.Price)
		}
	}
	return all
}

func TestSelectAndAdjustSeeEveryLabelOfANode(t *testing.T) {
	for text, want := range map[string]struct{ selected, adjusted []float64 }{
		"kubernetes.io/os=linux":                 {[]float64{0, 0.25, 0.01}, []float64{1, 1.2, 1.008}},
		"node.kubernetes.io/instance-type=least": {[]float64{0}, []float64{1, 0.25, 0.01}},
		"kubernetes.io/arch=arm64":               {[]float64{0.25, 0.01}, []float64{0, 1.2, 1.008}},
		"!topology.kubernetes.io/zone":           {[]float64{0}, []float64{1, 0.25, 0.01}},
		"karpenter.sh/capacity-type=spot":        {[]float64{0.25}, []float64{0, 1.2, 0.01}},
		"disk.example.com/zone":                  {[]float64{0.01}, []float64{0, 0.25, 1.008}},
		"absent":                                 {nil, []float64{0, 0.25, 0.01}},
	} {
		selector, err := labels.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want.selected, prices(everyField().Select(selector)), text)
		adjusted, err := everyField().Adjust(instancetype.Adjustment{Selector: selector, Factor: new(0.8), PerNode: 1})
		require.NoError(t, err)
		assert.Equal(t, want.adjusted, prices(adjusted), text)
	}
}

func TestAdjustAppliesInTurnToACopy(t *testing.T) {
	catalog := everyField()
	adjusted, err := catalog.Adjust(instancetype.Adjustment{PerNode: 1}, instancetype.Adjustment{Factor: new(2.0)})
	require.NoError(t, err)
	assert.Equal(t, []float64{2, 2.5, 2.02}, prices(adjusted))
	assert.Equal(t, "a rack and a cloud, adjusted", adjusted.Source)

	most := adjusted.InstanceTypes[1]
	*most.Offerings[1].Count = 9
	clear(most.Offerings[1].Labels)
	clear(most.Labels)
	clear(most.Capacity)
	clear(most.Overhead)
	clear(most.VolumeLimits)
	assert.Equal(t, everyField(), catalog)
}

func TestAdjustNamesTheFault(t *testing.T) {
	for want, adjustment := range map[string]instancetype.Adjustment{
		"adjustments[0].factor: -1":        {Factor: new(-1.0)},
		"adjustments[0].factor: NaN":       {Factor: new(math.NaN())},
		"adjustments[0].perNode: +Inf":     {PerNode: math.Inf(1)},
		`"least": offerings[0].price: -1 `: {PerNode: -1},
	} {
		_, err := everyField().Adjust(adjustment)
		assert.ErrorContains(t, err, want)
	}
}
