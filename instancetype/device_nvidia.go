package instancetype

import (
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An nvidiaModel is what NVIDIA's driver publishes for a GPU. Its memory is often under the advertised size.
type nvidiaModel struct{ productName, architecture, computeCapability, memory string }

// nvidiaModels is by EC2 family. The figures are those that Karpenter's AWS provider has read from running machines.
var nvidiaModels = map[string]nvidiaModel{
	"g4dn":    {"Tesla T4", "Turing", "7.5.0", "15Gi"},
	"g5":      {"NVIDIA A10G", "Ampere", "8.6.0", "23028Mi"},
	"g6":      {"NVIDIA L4", "Ada Lovelace", "8.9.0", "23034Mi"},
	"gr6":     {"NVIDIA L4", "Ada Lovelace", "8.9.0", "23034Mi"},
	"g6e":     {"NVIDIA L40S", "Ada Lovelace", "8.9.0", "46068Mi"},
	"p4d":     {"NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi"},
	"p4de":    {"NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", "80Gi"},
	"p5":      {"NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "81152Mi"},
	"p5e":     {"NVIDIA H200", "Hopper", "9.0.0", "140Gi"},
	"p5en":    {"NVIDIA H200", "Hopper", "9.0.0", "140Gi"},
	"p6-b200": {"NVIDIA B200", "Blackwell", "10.0.0", "182784Mi"},
	"p6-b300": {"NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0", "268Gi"},
}

// NVIDIADevices returns the GPUs of an EC2 type as NVIDIA's driver publishes them, going by its name and its capacity
// of nvidia.com/gpu, or nil if the model is not known. They lack what the machine or its image decides, such as driverVersion.
func NVIDIADevices(t *InstanceType) []Device {
	const gpus = "nvidia.com/gpu"
	family, _, _ := strings.Cut(t.Name, ".")
	model, known := nvidiaModels[family]
	capacity := t.Capacity[gpus]
	count, whole := capacity.AsInt64()
	if !known || !whole || count < 1 || count > maxDevices {
		return nil
	}
	return []Device{{
		Driver: "gpu.nvidia.com", Count: int32(count), Resource: gpus,
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"type":                  {StringValue: new("gpu")},
			"brand":                 {StringValue: new("Nvidia")},
			"productName":           {StringValue: &model.productName},
			"architecture":          {StringValue: &model.architecture},
			"cudaComputeCapability": {VersionValue: &model.computeCapability},
		},
		Capacity: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(model.memory)},
	}}
}
