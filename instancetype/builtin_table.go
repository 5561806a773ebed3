package instancetype

// The built-in catalog's facts. Sizes and Linux on-demand prices, in US dollars an hour, are AWS's, as
// github.com/aws/karpenter-provider-aws v1.14.1 records them. Attachment limits are those of the EC2 user guide
// and of github.com/kubernetes-sigs/aws-ebs-csi-driver.
const (
	builtinRegion = "us-east-1"
	builtinDate   = "2026-07-06"
)

// nitroLimits gives the network and dedicated EBS limits of the regular families. A row holds until the next.
var nitroLimits = []struct{ fromCPUs, interfaces, addresses, dedicatedEBS int64 }{
	{1, 2, 4, 32},
	{2, 3, 10, 32},
	{4, 4, 15, 32},
	{16, 8, 30, 32},
	{64, 15, 50, 48},
	{96, 15, 50, 64},
	{128, 15, 50, 88},
	{192, 15, 50, 128},
}

var regularFamilies = []regularFamily{
	// name, CPU maker, GPU, dedicated EBS; GiB a CPU; CPUs of each size; price of large and of medium
	{family{"c5", "intel", "", false}, 2, []int64{2, 4, 8, 16, 36, 48, 72, 96}, 0.085, 0},
	{family{"c5a", "amd", "", false}, 2, []int64{2, 4, 8, 16, 32, 48, 64, 96}, 0.077, 0},
	{family{"c6a", "amd", "", false}, 2, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.0765, 0},
	{family{"c6g", "aws", "", false}, 2, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.068, 0.034},
	{family{"c6i", "intel", "", false}, 2, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128}, 0.085, 0},
	{family{"c7a", "amd", "", true}, 2, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.10264, 0.05132},
	{family{"c7g", "aws", "", false}, 2, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.0725, 0.0363},
	{family{"c7i", "intel", "", true}, 2, []int64{2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.08925, 0},
	{family{"c8g", "aws", "", true}, 2, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.07976, 0.03988},
	{family{"m5", "intel", "", false}, 4, []int64{2, 4, 8, 16, 32, 48, 64, 96}, 0.096, 0},
	{family{"m5a", "amd", "", false}, 4, []int64{2, 4, 8, 16, 32, 48, 64, 96}, 0.086, 0},
	{family{"m6a", "amd", "", false}, 4, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.0864, 0},
	{family{"m6g", "aws", "", false}, 4, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.077, 0.0385},
	{family{"m6i", "intel", "", false}, 4, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128}, 0.096, 0},
	{family{"m7a", "amd", "", true}, 4, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.11592, 0.05796},
	{family{"m7g", "aws", "", false}, 4, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.0816, 0.0408},
	{family{"m7i", "intel", "", true}, 4, []int64{2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.1008, 0},
	{family{"m8g", "aws", "", true}, 4, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.08976, 0.04488},
	{family{"r5", "intel", "", false}, 8, []int64{2, 4, 8, 16, 32, 48, 64, 96}, 0.126, 0},
	{family{"r5a", "amd", "", false}, 8, []int64{2, 4, 8, 16, 32, 48, 64, 96}, 0.113, 0},
	{family{"r6a", "amd", "", false}, 8, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.1134, 0},
	{family{"r6g", "aws", "", false}, 8, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.1008, 0.0504},
	{family{"r6i", "intel", "", false}, 8, []int64{2, 4, 8, 16, 32, 48, 64, 96, 128}, 0.126, 0},
	{family{"r7a", "amd", "", true}, 8, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192}, 0.15215, 0.07608},
	{family{"r7g", "aws", "", false}, 8, []int64{1, 2, 4, 8, 16, 32, 48, 64}, 0.1071, 0.0536},
	{family{"r7i", "intel", "", true}, 8, []int64{2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.1323, 0},
	{family{"r8g", "aws", "", true}, 8, []int64{1, 2, 4, 8, 16, 32, 48, 64, 96, 192}, 0.11782, 0.05891},
}

var irregularFamilies = []struct {
	family
	sizes []size
}{
	// Each size: name, CPUs, GiB, interfaces, addresses on each, price, GPUs, GB of local NVMe, EBS attachments
	{family{"t3", "intel", "", false}, []size{
		{"nano", 2, 0.5, 2, 2, 0.0052, 0, 0, 27},
		{"micro", 2, 1, 2, 2, 0.0104, 0, 0, 27},
		{"small", 2, 2, 3, 4, 0.0208, 0, 0, 27},
		{"medium", 2, 4, 3, 6, 0.0416, 0, 0, 27},
		{"large", 2, 8, 3, 12, 0.0832, 0, 0, 27},
		{"xlarge", 4, 16, 4, 15, 0.1664, 0, 0, 27},
		{"2xlarge", 8, 32, 4, 15, 0.3328, 0, 0, 27},
	}},
	{family{"t3a", "amd", "", false}, []size{
		{"nano", 2, 0.5, 2, 2, 0.0047, 0, 0, 27},
		{"micro", 2, 1, 2, 2, 0.0094, 0, 0, 27},
		{"small", 2, 2, 2, 4, 0.0188, 0, 0, 27},
		{"medium", 2, 4, 3, 6, 0.0376, 0, 0, 27},
		{"large", 2, 8, 3, 12, 0.0752, 0, 0, 27},
		{"xlarge", 4, 16, 4, 15, 0.1504, 0, 0, 27},
		{"2xlarge", 8, 32, 4, 15, 0.3008, 0, 0, 27},
	}},
	{family{"t4g", "aws", "", false}, []size{
		{"nano", 2, 0.5, 2, 2, 0.0042, 0, 0, 27},
		{"micro", 2, 1, 2, 2, 0.0084, 0, 0, 27},
		{"small", 2, 2, 3, 4, 0.0168, 0, 0, 27},
		{"medium", 2, 4, 3, 6, 0.0336, 0, 0, 27},
		{"large", 2, 8, 3, 12, 0.0672, 0, 0, 27},
		{"xlarge", 4, 16, 4, 15, 0.1344, 0, 0, 27},
		{"2xlarge", 8, 32, 4, 15, 0.2688, 0, 0, 27},
	}},
	{family{"g4dn", "intel", "t4", false}, []size{
		{"xlarge", 4, 16, 3, 10, 0.526, 1, 125, 25},
		{"2xlarge", 8, 32, 3, 10, 0.752, 1, 225, 25},
		{"4xlarge", 16, 64, 3, 10, 1.204, 1, 225, 25},
		{"8xlarge", 32, 128, 4, 15, 2.176, 1, 900, 25},
		{"12xlarge", 48, 192, 8, 30, 3.912, 4, 900, 22},
		{"16xlarge", 64, 256, 4, 15, 4.352, 1, 900, 25},
	}},
	{family{"g5", "amd", "a10g", false}, []size{
		{"xlarge", 4, 16, 4, 15, 1.006, 1, 250, 25},
		{"2xlarge", 8, 32, 4, 15, 1.212, 1, 450, 25},
		{"4xlarge", 16, 64, 8, 30, 1.624, 1, 600, 25},
		{"8xlarge", 32, 128, 8, 30, 2.448, 1, 900, 25},
		{"12xlarge", 48, 192, 15, 50, 5.672, 4, 3800, 22},
		{"16xlarge", 64, 256, 8, 30, 4.096, 1, 1900, 25},
		{"24xlarge", 96, 384, 15, 50, 8.144, 4, 3800, 22},
		{"48xlarge", 192, 768, 7, 50, 16.288, 8, 7600, 9},
	}},
	{family{"g6", "amd", "l4", true}, []size{
		{"xlarge", 4, 16, 4, 15, 0.8048, 1, 250, 32},
		{"2xlarge", 8, 32, 4, 15, 0.9776, 1, 450, 32},
		{"4xlarge", 16, 64, 8, 30, 1.3232, 1, 600, 32},
		{"8xlarge", 32, 128, 8, 30, 2.0144, 1, 900, 32},
		{"12xlarge", 48, 192, 8, 30, 4.6016, 4, 3760, 32},
		{"16xlarge", 64, 256, 15, 50, 3.3968, 1, 1880, 48},
		{"24xlarge", 96, 384, 15, 50, 6.6752, 4, 3760, 64},
		{"48xlarge", 192, 768, 15, 50, 13.3504, 8, 7520, 128},
	}},
	{family{"g6e", "amd", "l40s", true}, []size{
		{"xlarge", 4, 32, 4, 15, 1.861, 1, 250, 32},
		{"2xlarge", 8, 64, 4, 15, 2.24208, 1, 450, 32},
		{"4xlarge", 16, 128, 8, 30, 3.00424, 1, 600, 32},
		{"8xlarge", 32, 256, 8, 30, 4.52856, 1, 900, 32},
		{"12xlarge", 48, 384, 10, 30, 10.49264, 4, 3800, 32},
		{"16xlarge", 64, 512, 15, 50, 7.57719, 1, 1900, 48},
		{"24xlarge", 96, 768, 10, 50, 15.06559, 4, 3800, 64},
		{"48xlarge", 192, 1536, 10, 50, 30.13118, 8, 7600, 128},
	}},
	{family{"p5", "amd", "h100", true}, []size{
		{"4xlarge", 16, 256, 4, 30, 6.88, 1, 3800, 32},
		{"48xlarge", 192, 2048, 2, 50, 55.04, 8, 30400, 64},
	}},
}
