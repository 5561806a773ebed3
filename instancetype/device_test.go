package instancetype_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/instancetype"
)

func withDevices(devices string) string {
	return `
instanceTypes:
- name: rig
  capacity: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
  offerings: [{price: 1}]
  devices: [` + devices + `]`
}

const twoGPUs = `{driver: gpu.nvidia.com, count: 2, resource: nvidia.com/gpu, capacity: {memory: 15Gi},
    attributes: {type: {string: gpu}, index: {int: 0}, ecc: {bool: false}, cuda: {version: 7.5.0}}}`

func ExampleNVIDIADevices() {
	t := instancetype.InstanceType{Name: "g6.12xlarge", Capacity: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("4")}}
	gpus := instancetype.NVIDIADevices(&t)[0]
	memory := gpus.Published("gpu-0").Capacity["memory"].Value
	fmt.Println(gpus.Count, *gpus.Attributes["productName"].StringValue, &memory)
	// Output: 4 NVIDIA L4 23034Mi
}

func TestDevicesSurviveWritingSelectingAndMerging(t *testing.T) {
	catalog, err := instancetype.Read(strings.NewReader(withDevices(twoGPUs)))
	require.NoError(t, err)
	rig := catalog.InstanceTypes[0]
	require.Len(t, rig.Devices, 1)
	assert.Len(t, rig.Devices[0].Attributes, 4)

	var file bytes.Buffer
	require.NoError(t, catalog.Select(nil).Write(&file))
	again, err := instancetype.Read(&file)
	require.NoError(t, err)
	other := again.InstanceTypes[0]
	assert.Equal(t, rig.Devices, other.Devices)

	assert.Equal(t, rig.Devices, instancetype.Merge(rig, other).Devices)
	other.Devices[0].Capacity["memory"] = resource.MustParse("16Gi")
	assert.Empty(t, instancetype.Merge(rig, other).Devices)
}

func TestFaultyDevicesAreNamed(t *testing.T) {
	for devices, want := range map[string]string{
		`{count: 1}`:               "devices[0].driver: is empty",
		`{driver: a}`:              "devices[0].count: 0 is below 1",
		`{driver: a, count: 2000}`: "more than the limit of 1024",
		`{driver: a, count: 1, resource: nvidia.com/gpu}`:               `devices[0].resource: capacity["nvidia.com/gpu"] is not 1`,
		`{driver: a, count: 8, resource: cpu}`:                          "is not an extended resource",
		`{driver: a, count: 1, attributes: {b: {}}}`:                    `attributes["b"]: needs just one`,
		`{driver: a, count: 1, attributes: {b: {version: "8.9"}}}`:      "is not a version",
		`{driver: a, count: 1, capacity: {memory: "1e999999999"}}`:      `devices[0].capacity["memory"]`,
		`{driver: a, count: 1, attributes: {b: {strings: [one, two]}}}`: "strings",
	} {
		_, err := instancetype.Read(strings.NewReader(withDevices(devices)))
		require.ErrorContains(t, err, want)
	}
}
