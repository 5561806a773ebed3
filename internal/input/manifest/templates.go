package manifest

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addTemplates passes on the controllers that say how an evicted pod comes back.
// A Deployment stands in for an absent ReplicaSet, unless its pods are of several, of which some have an older template.
func (b *builder) addTemplates() {
	req := &b.out.Request
	req.ReplicaSets, req.StatefulSets = all[*appsv1.ReplicaSet](b.reader), all[*appsv1.StatefulSet](b.reader)
	req.Deployments, req.Jobs = all[*appsv1.Deployment](b.reader), all[*batchv1.Job](b.reader)
	for _, deployment := range req.Deployments {
		pods := b.members[Workload{kindDeployment, deployment.Namespace, deployment.Name}]
		if len(pods) == 0 {
			continue
		}
		owner := controllerOf(pods[0])
		set := Workload{owner.Kind, deployment.Namespace, owner.Name}
		if set.Kind == kindReplicaSet && b.byName[set] == nil &&
			!slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return controllerOf(pod).Name != set.Name }) {
			req.ReplicaSets = append(req.ReplicaSets, &appsv1.ReplicaSet{
				ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, UID: owner.UID},
				Spec:       appsv1.ReplicaSetSpec{Template: deployment.Spec.Template},
			})
		}
	}
}
