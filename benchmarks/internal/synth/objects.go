package synth

import (
	"fmt"
	"maps"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
)

// Resources returns so much CPU and memory.
func Resources(milliCPU, memoryMi int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMi<<20, resource.BinarySI),
	}
}

// Pods returns an app's replicas as an informer hands them over: with the API server's defaults, sharing
// no map, slice or pointer, and each with its own name, token volume and, in a StatefulSet, labels.
func (g *Generator) Pods(a App) []*corev1.Pod {
	owner, hash := g.uid(), g.suffix()
	pods := make([]*corev1.Pod, a.Replicas)
	for i := range pods {
		created := metav1.NewTime(time.Unix(1_750_000_000+int64(g.serial), 0))
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", GenerateName: a.Name + "-" + hash + "-", Name: a.Name + "-" + hash + "-" + g.suffix(),
				UID: g.uid(), ResourceVersion: fmt.Sprint(g.serial), CreationTimestamp: created,
				Labels: map[string]string{"app": a.Name, appsv1.DefaultDeploymentUniqueLabelKey: hash},
				OwnerReferences: []metav1.OwnerReference{{
					APIVersion: "apps/v1", Kind: "ReplicaSet", Name: a.Name + "-" + hash, UID: owner, Controller: new(true), BlockOwnerDeletion: new(true),
				}},
				ManagedFields: []metav1.ManagedFieldsEntry{{
					Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(created),
					FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{},
				}},
			},
			Spec: g.podSpec(a),
			Status: corev1.PodStatus{Phase: corev1.PodPending, QOSClass: corev1.PodQOSBurstable, Conditions: []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: created,
			}}},
		}
		_ = pod.ManagedFields[0].FieldsV1.UnmarshalJSON([]byte(managedFields)) // it only copies
		if a.Stateful {
			pod.Name = fmt.Sprint(a.Name, "-", i)
			pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, a.Name
			pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "StatefulSet", a.Name
			pod.Labels = map[string]string{
				"app": a.Name, appsv1.StatefulSetRevisionLabel: hash, appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: fmt.Sprint(i),
			}
		}
		maps.Copy(pod.Labels, a.Labels)
		a.addRules(&pod.Spec)
		pods[i] = pod
	}
	return pods
}

const managedFields = `{"f:metadata":{"f:generateName":{},"f:labels":{".":{},"f:app":{},"f:pod-template-hash":{}},"f:ownerReferences":{}},` +
	`"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:env":{},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:ports":{},` +
	`"f:readinessProbe":{},"f:resources":{".":{},"f:requests":{".":{},"f:cpu":{},"f:memory":{}}}}},"f:dnsPolicy":{},"f:restartPolicy":{}}}`

func (g *Generator) podSpec(a App) corev1.PodSpec {
	token := "kube-api-access-" + g.suffix()
	toleration := func(key string) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))}
	}
	return corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "main", Image: "registry.example/" + a.Name + ":1", ImagePullPolicy: corev1.PullIfNotPresent,
			Env:            []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "info"}},
			Ports:          []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
			Resources:      corev1.ResourceRequirements{Requests: a.requests(), Limits: a.limits()},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}},
			VolumeMounts:   []corev1.VolumeMount{{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
		}},
		Volumes: []corev1.Volume{{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
			Sources: []corev1.VolumeProjection{
				{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
				{ConfigMap: &corev1.ConfigMapProjection{
					LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
				}},
				{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
					Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.Namespace"},
				}}}},
			},
		}}}},
		Tolerations:   []corev1.Toleration{toleration(corev1.TaintNodeNotReady), toleration(corev1.TaintNodeUnreachable)},
		RestartPolicy: corev1.RestartPolicyAlways, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
		ServiceAccountName: "default", SecurityContext: &corev1.PodSecurityContext{}, TerminationGracePeriodSeconds: new(int64(30)),
		Priority: new(int32(0)), PreemptionPolicy: new(corev1.PreemptLowerPriority), EnableServiceLinks: new(true),
	}
}

// DaemonSet returns one that runs on every node.
func DaemonSet(name string, milliCPU, memoryMi int64) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}}
	set.Spec.Template.Labels = map[string]string{"app": name}
	set.Spec.Selector = metav1.SetAsLabelSelector(set.Spec.Template.Labels)
	set.Spec.Template.Spec = corev1.PodSpec{
		Containers:  []corev1.Container{{Name: name, Resources: corev1.ResourceRequirements{Requests: Resources(milliCPU, memoryMi)}}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	return set
}

// DaemonSets returns those that most clusters have.
func DaemonSets() []*appsv1.DaemonSet {
	return []*appsv1.DaemonSet{DaemonSet("cni", 50, 64), DaemonSet("kube-proxy", 100, 64), DaemonSet("logs", 100, 256), DaemonSet("metrics", 100, 128)}
}

// Request returns the apps' pods, pending and in no order, and the usual DaemonSets.
func (g *Generator) Request(apps []App) binpack.Request {
	pods := lo.FlatMap(apps, func(a App, _ int) []*corev1.Pod { return g.Pods(a) })
	g.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	return binpack.Request{Pods: pods, DaemonSets: DaemonSets()}
}
