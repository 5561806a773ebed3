package celmatcher_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack/celmatcher"
)

func gpu(memory string) *resourcev1.Device {
	return &resourcev1.Device{
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}},
		Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse(memory)}},
	}
}

const atLeast24Gi = `device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('24Gi')) >= 0`

func ExampleMatcher_Matches() {
	matcher := celmatcher.New()
	fmt.Println(matcher.Matches(atLeast24Gi, "gpu.nvidia.com", gpu("23034Mi")))
	fmt.Println(matcher.Matches(atLeast24Gi, "gpu.nvidia.com", gpu("40Gi")))
	// Output:
	// false <nil>
	// true <nil>
}

func TestARememberedAnswerHoldsOnlyForTheSameDriver(t *testing.T) {
	matcher := celmatcher.New()
	for range 2 {
		matches, err := matcher.Matches(atLeast24Gi, "gpu.nvidia.com", gpu("40Gi"))
		require.NoError(t, err)
		assert.True(t, matches)
		_, err = matcher.Matches(atLeast24Gi, "gpu.amd.com", gpu("40Gi"))
		require.ErrorContains(t, err, "no such key: memory")
	}
}

func TestFaultySelectorsAreErrors(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for want, expression := range map[string]string{
		"no such key: uuid":   `device.attributes['gpu.nvidia.com'].uuid == 'a'`,
		"compilation failed":  `device.driver ==`,
		"must evaluate to":    `device.driver`,
		"longer than":         strings.Repeat("true && ", 2000) + "true",
		"cost limit exceeded": strings.Repeat(ten+".all(x, ", 8) + "true" + strings.Repeat(")", 8),
	} {
		_, err := celmatcher.New().Matches(expression, "gpu.nvidia.com", gpu("15Gi"))
		require.ErrorContains(t, err, want)
	}
}

func TestDevicesAreToldApartHoweverASelectorReadsThem(t *testing.T) {
	const attributes = "device.attributes['gpu.nvidia.com']"
	plain, marked := gpu("15Gi"), gpu("15Gi")
	marked.Attributes["gpu.nvidia.com/uuid"] = resourcev1.DeviceAttribute{StringValue: new("a")}
	for _, expression := range []string{
		"has(" + attributes + ".uuid)",
		attributes + ".type == 'gpu' && has(" + attributes + ".uuid)",
		"'uuid' in " + attributes,
		attributes + ".size() == 2",
		attributes + ".size () == 2",
		attributes + ".size // of the map\n() == 2",
		attributes + ".exists(name, name == 'uu' + 'id')",
		attributes + ".?uuid.hasValue()",
		"cel.bind(all, " + attributes + ", has(all.uuid))",
	} {
		matcher := celmatcher.New()
		for device, want := range map[*resourcev1.Device]bool{plain: false, marked: true} {
			matches, err := matcher.Matches(expression, "gpu.nvidia.com", device)
			require.NoError(t, err, expression)
			assert.Equal(t, want, matches, expression)
		}
	}
}
