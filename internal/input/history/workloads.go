package history

import (
	"cmp"
	"fmt"
	"math"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// controllerOf returns the Deployment, StatefulSet or Job that kube-state-metrics tells of, which need not be the pod's topmost owner.
func controllerOf(pod *corev1.Pod) manifest.Workload {
	service := cluster.WorkloadOf(pod)
	if service.Kind == "ReplicaSet" {
		service.Kind, service.Name = "Deployment", cmp.Or(stemOf(service.Name), service.Name)
	}
	return manifest.Workload{Kind: service.Kind, Namespace: cluster.Namespace(pod), Name: service.Name}
}

func (b *builder) hasFollowedController(id manifest.Workload) bool {
	controller := controllerOf(b.templates[id])
	return controller.Kind == "Job" || lo.HasKey(b.names, controller)
}

func (b *builder) readDump() {
	b.templates, b.replicas, b.staying = map[manifest.Workload]*corev1.Pod{}, map[manifest.Workload]int{}, sets.New[manifest.Workload]()
	for _, pod := range b.dump.Request.Pods {
		owner := b.dump.Workloads[cluster.Key(pod)]
		switch {
		case !cluster.NeedsPlace(pod):
		case pod.Spec.NodeName != "":
			b.staying.Insert(owner, controllerOf(pod))
		default:
			b.replicas[owner]++
			for _, id := range []manifest.Workload{owner, controllerOf(pod)} {
				b.templates[id] = cmp.Or(b.templates[id], pod)
			}
		}
	}
	for _, d := range b.dump.Request.Deployments {
		if id := (manifest.Workload{Kind: "Deployment", Namespace: cluster.Namespace(d), Name: d.Name}); b.templates[id] == nil && !b.staying.Has(id) {
			b.templates[id] = &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
		}
	}
}

// resourceNames has those that kube-state-metrics spells otherwise. Any that is not here is left out.
var resourceNames = lo.KeyBy([]corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, "nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron",
}, func(name corev1.ResourceName) string { return notInAMetric.ReplaceAllString(string(name), "_") })

// readSizes takes the greatest requests that each owner's pods have had.
func (b *builder) readSizes() {
	b.sizes = map[manifest.Workload]corev1.ResourceList{}
	for _, s := range b.all(podSize) {
		id := manifest.Workload{Kind: s.labels["owner_kind"], Namespace: s.labels["namespace"], Name: s.labels["owner_name"]}
		if id.Kind == "ReplicaSet" {
			id.Kind, id.Name = "Deployment", stemOf(id.Name)
		}
		name, known := resourceNames[s.labels["resource"]]
		if !known {
			b.note("Passed over the requests for %d resource(s) in workloads that the dump lacks", s.labels["resource"])
			continue
		}
		amount := units.Quantity(name, int64(math.Round(min(s.highest(), 1e15)*lo.Ternary(name == corev1.ResourceCPU, 1000.0, 1))))
		if held := b.sizes[id][name]; amount.Cmp(held) > 0 {
			b.sizes[id] = lo.Assign(b.sizes[id], corev1.ResourceList{name: amount})
		}
	}
}

// jobOf returns the workload that a Job is a run of: its own or its CronJob's in the dump, or else one for all Jobs of its size.
func (b *builder) jobOf(namespace, name string) manifest.Workload {
	own, cron := manifest.Workload{Kind: "Job", Namespace: namespace, Name: name}, manifest.Workload{Kind: "CronJob", Namespace: namespace, Name: stemOf(name)}
	switch size := b.sizes[own]; {
	case b.templates[cron] != nil:
		return cron
	case b.templates[own] != nil || size == nil:
		return own
	default:
		own.Name = "of " + labels.Set(lo.MapEntries(size, func(name corev1.ResourceName, q resource.Quantity) (string, string) { return string(name), q.String() })).String()
		b.sizes[own] = size
		return own
	}
}

// workload returns the day's name for one, which it adds if need be, or "" if it cannot be played.
func (b *builder) workload(id manifest.Workload) string {
	if name, known := b.names[id]; known {
		return name
	}
	b.names[id] = ""
	w := simulate.Workload{Name: fmt.Sprint("w", len(b.Day.Workloads)), Job: id.Kind == "Job" || id.Kind == "CronJob", StatefulSet: id.Kind == "StatefulSet"}
	pod := b.templates[id]
	switch {
	case pod != nil:
		pod = b.playable(id, pod)
	case b.staying.Has(id):
		return ""
	case b.sizes[id] == nil:
		b.note("Left out %d workload(s) whose size neither the dump nor the history tells", id.String())
		return ""
	default:
		b.note("Played %d workload(s) that the dump lacks by their requests, with no rules", id.String())
		pod = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"nodepack/workload": w.Name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: b.sizes[id]}}}},
		}
		if w.Job { // nothing says that it could be tried again
			pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		}
	}
	if pod.Name, pod.Namespace = w.Name, id.Namespace; !b.canRun(pod) {
		b.note("Left out %d workload(s) that no pool can take", id.String())
		return ""
	}
	w.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	for _, d := range b.dump.Request.Deployments {
		if id.Kind == "Deployment" && d.Name == id.Name && cluster.Namespace(d) == id.Namespace {
			w.Strategy = d.Spec.Strategy
		}
	}
	if !w.Job && len(pod.Labels) > 0 {
		w.MaxUnavailable = b.budgetOf(pod, max(1, b.replicas[id]))
	}
	requests := constraints.PodRequests(pod)
	b.names[id], b.cpu[w.Name], b.Day.Workloads = w.Name, requests.Cpu().AsApproximateFloat64(), append(b.Day.Workloads, w)
	return w.Name
}

// playable returns the pod without what the simulator has no objects for, and without the labels of one revision or one replica.
func (b *builder) playable(id manifest.Workload, pod *corev1.Pod) *corev1.Pod {
	pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: *pod.Spec.DeepCopy()}
	pod.Labels = lo.OmitByKeys(pod.Labels, []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.StatefulSetRevisionLabel, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
	})
	pod.Annotations = lo.OmitByKeys(pod.Annotations, []string{corev1.PodDeletionCost})
	volumes := lo.Reject(pod.Spec.Volumes, func(v corev1.Volume, _ int) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
	if len(volumes) < len(pod.Spec.Volumes) || len(pod.Spec.ResourceClaims) > 0 {
		b.note("Played %d workload(s) without their disks and device claims", id.String())
	}
	pod.Spec.Volumes, pod.Spec.ResourceClaims, pod.Spec.SchedulerName, pod.Spec.SchedulingGates = volumes, nil, "", nil
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].Resources.Claims = nil
	}
	return pod
}

// budgetOf returns how many of a workload's pods its PodDisruptionBudget lets be down, or nil.
func (b *builder) budgetOf(pod *corev1.Pod, replicas int) *intstr.IntOrString {
	for _, budget := range b.dump.Budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || cluster.Namespace(budget) != pod.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if budget.Spec.MinAvailable == nil {
			return budget.Spec.MaxUnavailable
		}
		least, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, replicas, true)
		return new(intstr.FromInt(max(0, replicas-least)))
	}
	return nil
}
