package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that the code refers to by name.
const (
	kindPod         = "Pod"
	kindNode        = "Node"
	kindDeployment  = "Deployment"
	kindReplicaSet  = "ReplicaSet"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindJob         = "Job"
	kindCronJob     = "CronJob"
	kindRollout     = "Rollout"
	kindAutoscaler  = "HorizontalPodAutoscaler"
)

// A kind is a type of object that is read.
type kind struct {
	group string
	// formerGroup is one that older clusters served it from.
	formerGroup string
	clusterWide bool
	// partial is set if the Go type has only some of the fields, so that unknown ones are no fault.
	partial bool
	empty   func() metav1.Object
}

func empty[T any, P interface {
	*T
	metav1.Object
}]() metav1.Object {
	return P(new(T))
}

var kinds = map[string]kind{
	kindPod:                 {empty: empty[corev1.Pod]},
	"ReplicationController": {empty: empty[corev1.ReplicationController]},
	"LimitRange":            {empty: empty[corev1.LimitRange]},
	"ResourceQuota":         {empty: empty[corev1.ResourceQuota]},
	"PodTemplate":           {empty: empty[corev1.PodTemplate]},
	"PersistentVolumeClaim": {empty: empty[corev1.PersistentVolumeClaim]},
	"PersistentVolume":      {clusterWide: true, empty: empty[corev1.PersistentVolume]},
	kindNode:                {clusterWide: true, empty: empty[corev1.Node]},
	"Namespace":             {clusterWide: true, empty: empty[corev1.Namespace]},
	kindDeployment:          {group: "apps", formerGroup: "extensions", empty: empty[appsv1.Deployment]},
	kindReplicaSet:          {group: "apps", formerGroup: "extensions", empty: empty[appsv1.ReplicaSet]},
	kindDaemonSet:           {group: "apps", formerGroup: "extensions", empty: empty[appsv1.DaemonSet]},
	kindStatefulSet:         {group: "apps", empty: empty[appsv1.StatefulSet]},
	kindJob:                 {group: "batch", empty: empty[batchv1.Job]},
	kindCronJob:             {group: "batch", empty: empty[batchv1.CronJob]},
	kindAutoscaler:          {group: "autoscaling", empty: empty[autoscalingv2.HorizontalPodAutoscaler]},
	"PodDisruptionBudget":   {group: "policy", empty: empty[policyv1.PodDisruptionBudget]},
	"RuntimeClass":          {group: "node.k8s.io", clusterWide: true, empty: empty[nodev1.RuntimeClass]},
	"PriorityClass":         {group: "scheduling.k8s.io", clusterWide: true, empty: empty[schedulingv1.PriorityClass]},
	"StorageClass":          {group: "storage.k8s.io", clusterWide: true, empty: empty[storagev1.StorageClass]},
	"DeviceClass":           {group: resourcev1.GroupName, clusterWide: true, empty: empty[resourcev1.DeviceClass]},
	"DeviceTaintRule":       {group: resourcev1.GroupName, clusterWide: true, empty: empty[deviceTaintRule]},
	"ResourceSlice":         {group: resourcev1.GroupName, clusterWide: true, empty: empty[resourcev1.ResourceSlice]},
	"ResourceClaim":         {group: resourcev1.GroupName, empty: empty[resourcev1.ResourceClaim]},
	"ResourceClaimTemplate": {group: resourcev1.GroupName, empty: empty[resourcev1.ResourceClaimTemplate]},
	"CSINode":               {group: "storage.k8s.io", clusterWide: true, empty: empty[storagev1.CSINode]},
	"CSIDriver":             {group: "storage.k8s.io", clusterWide: true, partial: true, empty: empty[storagev1.CSIDriver]},
	"CSIStorageCapacity":    {group: "storage.k8s.io", empty: empty[storagev1.CSIStorageCapacity]},
	"Queue":                 {group: apiVolcano, clusterWide: true, partial: true, empty: empty[volcanoQueue]},
	"ElasticQuota":          {group: "scheduling.x-k8s.io", partial: true, empty: empty[elasticQuota]},
	"CapacityBuffer":        {group: apiAutoscaler, partial: true, empty: empty[capacityBuffer]},
	"ProvisioningRequest":   {group: apiAutoscaler, partial: true, empty: empty[provisioningRequest]},
	"ClusterConfig":         {group: "eksctl.io", clusterWide: true, partial: true, empty: empty[clusterConfig]},
	"MachineDeployment":     {group: "cluster.x-k8s.io", partial: true, empty: empty[machineDeployment]},
	"NodePool":              {group: "karpenter.sh", clusterWide: true, empty: empty[nodePool]},
	"Provisioner":           {group: "karpenter.sh", clusterWide: true, empty: empty[provisioner]},
	"NodeOverlay":           {group: "karpenter.sh", clusterWide: true, empty: empty[nodeOverlay]},
	"NodeClaim":             {group: "karpenter.sh", clusterWide: true, partial: true, empty: empty[nodeClaim]},
	"Machine":               {group: "karpenter.sh", clusterWide: true, partial: true, empty: empty[nodeClaim]},
	"EC2NodeClass":          {group: "karpenter.k8s.aws", clusterWide: true, empty: empty[ec2Class]},
	"AWSNodeTemplate":       {group: "karpenter.k8s.aws", clusterWide: true, empty: empty[ec2Class]},
	"NodeClass":             {group: groupAutoMode, clusterWide: true, partial: true, empty: empty[autoModeClass]},
	"AKSNodeClass":          {group: "karpenter.azure.com", clusterWide: true, empty: empty[aksClass]},
}

func (t typeMeta) group() string {
	group, _, found := strings.Cut(t.APIVersion, "/")
	if !found {
		return ""
	}
	return group
}

// lookup finds the kind that reads objects of this type. An operator's kind may share a built-in one's name.
func (r *reader) lookup(t typeMeta) (kind, bool) {
	k, found := kinds[t.Kind]
	if t.Kind == kindAutoscaler && t.APIVersion == "autoscaling/v1" {
		k.empty = empty[autoscalingv1.HorizontalPodAutoscaler]
	}
	group := t.group()
	if found && (group == "" || group == k.group || group == k.formerGroup) {
		return k, true
	}
	if r.operators == nil && t.makesNoPods() {
		return kind{}, false
	}
	row := r.table()[schema.GroupKind{Group: group, Kind: t.Kind}]
	if row == nil {
		return kind{}, false
	}
	return kind{clusterWide: row.ClusterWide, partial: true, empty: func() metav1.Object { return &operatorObject{kind: row} }}, true
}

// Kinds that make no pods. Those of the groups that hold workloads are listed one by one, so that a misspelt kind is noticed.
var (
	podlessKinds = map[string][]string{
		"": {
			"APIGroupList", "APIResourceList", "Binding", "ComponentStatus", "ConfigMap", "Endpoints", "Event", "Secret", "Service", "ServiceAccount",
		},
		"apps":                  {"ControllerRevision"},
		"extensions":            {"Ingress"},
		"argoproj.io":           {"AnalysisTemplate", "ClusterAnalysisTemplate", "AppProject", "WorkflowTemplate", "ClusterWorkflowTemplate"},
		"scheduling.run.ai":     {"Queue"},
		"monitoring.coreos.com": {"AlertmanagerConfig", "PodMonitor", "Probe", "PrometheusRule", "ScrapeConfig", "ServiceMonitor"},
	}
	podlessGroups = []string{
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io",
		"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "gateway.networking.k8s.io",
		"metrics.k8s.io", "networking.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io", "snapshot.storage.k8s.io",
		"storage.k8s.io", "cert-manager.io", "cilium.io", "elbv2.k8s.aws", "networking.gke.io", "networking.istio.io",
		"route.openshift.io", "security.istio.io", "traefik.io", "bitnami.com", "external-secrets.io", "secrets-store.csi.x-k8s.io",
		"crd.projectcalico.org", "projectcalico.org", "kubernetes-client.io", apiKueue, "kai.scheduler",
		"kyverno.io", "wgpolicyk8s.io", "openreports.io", "gatekeeper.sh", "linkerd.io", "aquasecurity.github.io", "troubleshoot.sh",
		"telemetry.istio.io", "crd.k8s.amazonaws.com", "vpcresources.k8s.aws", "networking.k8s.aws", "cluster.x-k8s.io",
	}
)

func (t typeMeta) makesNoPods() bool {
	group := t.group()
	// NVIDIA's ClusterPolicy is the rare policy that installs daemons.
	isPolicy := strings.HasSuffix(t.Kind, "Policy") && group != "nvidia.com"
	return isPolicy || slices.Contains(podlessKinds[group], t.Kind) ||
		slices.ContainsFunc(podlessGroups, func(podless string) bool { return group == podless || strings.HasSuffix(group, "."+podless) })
}
