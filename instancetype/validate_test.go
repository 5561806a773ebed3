package instancetype_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/instancetype"
)

func TestValidateNamesTheFault(t *testing.T) {
	type it = instancetype.InstanceType
	for want, spoil := range map[string]func(*it){
		`instanceTypes[1]: name: is empty`:                        func(t *it) { t.Name = "" },
		`"least": name: is used twice`:                            func(t *it) { t.Name = "least" },
		`"most": capacity["cpu"]: is missing`:                     func(t *it) { delete(t.Capacity, "cpu") },
		`capacity["memory"]: is missing`:                          func(t *it) { delete(t.Capacity, "memory") },
		`capacity["a"]: -1 is negative`:                           func(t *it) { t.Capacity = resources("cpu", "-3", "memory", "-2", "a", "-1") },
		`capacity["memory"]: 2.305843009213694e+18 is too large`:  func(t *it) { t.Capacity["memory"] = resource.MustParse("2Ei") },
		`capacity["cpu"]: 2e+15 is too large`:                     func(t *it) { t.Capacity["cpu"] = resource.MustParse("2P") },
		`capacity["pods"]: +Inf is too large`:                     func(t *it) { t.Capacity["pods"] = resource.MustParse("1e999999999") },
		`overhead["cpu"]: -1 is negative`:                         func(t *it) { t.Overhead["cpu"] = resource.MustParse("-1") },
		`overhead["cpu"]: 9 is more than the capacity`:            func(t *it) { t.Overhead["cpu"] = resource.MustParse("9") },
		`overhead["memroy"]: 1Gi is more than the`:                func(t *it) { t.Overhead["memroy"] = resource.MustParse("1Gi") },
		`volumeLimits["x"]: -1 is negative`:                       func(t *it) { t.VolumeLimits["x"] = -1 },
		`offerings[1].price: NaN`:                                 func(t *it) { t.Offerings[1].Price = math.NaN() },
		`offerings[1].price: +Inf`:                                func(t *it) { t.Offerings[1].Price = math.Inf(1) },
		`offerings[1].price: -0.1`:                                func(t *it) { t.Offerings[1].Price = -0.1 },
		`price: 2e+06 is not between 0 and 1000000`:               func(t *it) { t.Offerings[1].Price = 2e6 },
		`offerings[1].interruptionRate: 5 is not between 0 and 1`: func(t *it) { t.Offerings[1].InterruptionRate = 5 },
		`offerings[1].count: -1 is negative`:                      func(t *it) { *t.Offerings[1].Count = -1 },
		`offerings[1]: zone "a" and capacity type "spo`:           func(t *it) { t.Offerings[1].CapacityType = instancetype.Spot },
	} {
		t.Run(want, func(t *testing.T) {
			catalog := everyField()
			spoil(&catalog.InstanceTypes[1])
			assert.ErrorContains(t, catalog.Validate(), want)
		})
	}
	assert.EqualError(t, (*instancetype.Catalog)(nil).Validate(), "catalog: is nil")
}

func TestValidateAcceptsWhatIsAtALimit(t *testing.T) {
	catalog := &instancetype.Catalog{}
	require.NoError(t, catalog.Validate(), "a fixed cluster launches nothing")
	largest := instancetype.InstanceType{
		Capacity: resources("cpu", "1P", "memory", "1Ei"), Overhead: resources("memory", "1Ei", "pods", "110"),
		Offerings: []instancetype.Offering{{Price: 1e6}},
	}
	for i := range 100_001 {
		largest.Name = strconv.Itoa(i)
		catalog.InstanceTypes = append(catalog.InstanceTypes, largest)
	}
	require.ErrorContains(t, catalog.Validate(), "more than the limit")
	catalog.InstanceTypes = catalog.InstanceTypes[1:]
	assert.NoError(t, catalog.Validate())
}

func TestValidateAllocatesNothingForEachType(t *testing.T) {
	catalog := instancetype.Builtin()
	for i := range catalog.InstanceTypes {
		catalog.InstanceTypes[i].Devices = nil // Few types have them.
	}
	assert.Less(t, testing.AllocsPerRun(5, func() { _ = catalog.Validate() }), 10.0)
}

func BenchmarkValidate(b *testing.B) {
	catalog := corpusCatalog(b, "aws.json")
	for b.Loop() {
		require.NoError(b, catalog.Validate())
	}
}
