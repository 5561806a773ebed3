package benchmarks

import (
	"fmt"
	"math/rand/v2"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A generator makes the same objects for the same seed.
type generator struct {
	*rand.Rand
	serial int
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// suffix returns five characters that look random and do not repeat.
func (g *generator) suffix() string {
	g.serial++
	return fmt.Sprintf("%05x", g.serial*0x9e377%(1<<20))
}

func (g *generator) uid() types.UID {
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", g.Uint32(), g.Uint64()>>16))
}

// An app is the pods of one controller.
type app struct {
	name               string
	milliCPU, memoryMi int64
	stateful           bool
	// rules, if set, adds scheduling rules to each pod. The selector picks the app's pods.
	rules func(spec *corev1.PodSpec, own *metav1.LabelSelector)
}

func requests(milliCPU, memoryMi int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMi<<20, resource.BinarySI),
	}
}

// pods returns an app's replicas as an informer hands them over: with the API server's defaults, sharing
// no map, slice or pointer, and each with its own name, token volume and, in a StatefulSet, labels.
func (g *generator) pods(a app, replicas int) []*corev1.Pod {
	owner, hash := g.uid(), g.suffix()
	pods := make([]*corev1.Pod, replicas)
	for i := range pods {
		created := metav1.NewTime(time.Unix(1_750_000_000+int64(g.serial), 0))
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", GenerateName: a.name + "-" + hash + "-", Name: a.name + "-" + hash + "-" + g.suffix(),
				UID: g.uid(), ResourceVersion: fmt.Sprint(g.serial), CreationTimestamp: created,
				Labels: map[string]string{"app": a.name, appsv1.DefaultDeploymentUniqueLabelKey: hash},
				OwnerReferences: []metav1.OwnerReference{{
					APIVersion: "apps/v1", Kind: "ReplicaSet", Name: a.name + "-" + hash, UID: owner, Controller: new(true), BlockOwnerDeletion: new(true),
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
		if a.stateful {
			pod.Name = fmt.Sprint(a.name, "-", i)
			pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, a.name
			pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "StatefulSet", a.name
			pod.Labels = map[string]string{
				"app": a.name, appsv1.StatefulSetRevisionLabel: hash, appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: fmt.Sprint(i),
			}
		}
		if a.rules != nil {
			a.rules(&pod.Spec, &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}})
		}
		pods[i] = pod
	}
	return pods
}

const managedFields = `{"f:metadata":{"f:generateName":{},"f:labels":{".":{},"f:app":{},"f:pod-template-hash":{}},"f:ownerReferences":{}},` +
	`"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:env":{},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:ports":{},` +
	`"f:readinessProbe":{},"f:resources":{".":{},"f:requests":{".":{},"f:cpu":{},"f:memory":{}}}}},"f:dnsPolicy":{},"f:restartPolicy":{}}}`

func (g *generator) podSpec(a app) corev1.PodSpec {
	token := "kube-api-access-" + g.suffix()
	toleration := func(key string) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))}
	}
	return corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "main", Image: "registry.example/" + a.name + ":1", ImagePullPolicy: corev1.PullIfNotPresent,
			Env:            []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "info"}},
			Ports:          []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
			Resources:      corev1.ResourceRequirements{Requests: requests(a.milliCPU, a.memoryMi)},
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
					Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
				}}}},
			},
		}}}},
		Tolerations:   []corev1.Toleration{toleration(corev1.TaintNodeNotReady), toleration(corev1.TaintNodeUnreachable)},
		RestartPolicy: corev1.RestartPolicyAlways, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
		ServiceAccountName: "default", SecurityContext: &corev1.PodSecurityContext{}, TerminationGracePeriodSeconds: new(int64(30)),
		Priority: new(int32(0)), PreemptionPolicy: new(corev1.PreemptLowerPriority), EnableServiceLinks: new(true),
	}
}

func daemonSet(name string, milliCPU, memoryMi int64) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}}
	set.Spec.Template.Labels = map[string]string{"app": name}
	set.Spec.Selector = metav1.SetAsLabelSelector(set.Spec.Template.Labels)
	set.Spec.Template.Spec = corev1.PodSpec{
		Containers:  []corev1.Container{{Name: name, Resources: corev1.ResourceRequirements{Requests: requests(milliCPU, memoryMi)}}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	return set
}
