package manifest

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// addReplicas makes the pods that controllers want and the input does not hold.
func (b *builder) addReplicas() error {
	controllers, err := b.controllers()
	if err != nil {
		return err
	}
	requested, err := b.requestedSets()
	if err = cmp.Or(err, b.addBuffers(controllers)); err != nil {
		return err
	}
	controllers = slices.DeleteFunc(append(controllers, requested...), func(c *controller) bool { return c.missing() <= 0 })
	if err := b.checkSize(controllers); err != nil {
		return err
	}
	prefixes := namePrefixes(controllers)
	for i, c := range controllers {
		if err := b.replicate(c, prefixes[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkSize runs before any pod is made, and blames the largest workload.
func (b *builder) checkSize(controllers []*controller) error {
	// In memory a volume takes as much as several labels, and a claim, with all that indexes it, as many more.
	const volumeEntries, claimEntries = 4, 20
	pods, entries := int64(len(b.out.Request.Pods)), int64(0)
	for _, c := range controllers {
		missing := int64(c.missing())
		pods += missing
		if set, ok := c.value.(*appsv1.StatefulSet); ok {
			each := len(c.template.Labels) + volumeEntries*len(c.template.Spec.Volumes) + claimEntries*len(set.Spec.VolumeClaimTemplates)
			entries += missing * int64(each)
		} else if c.indexed {
			entries += missing * int64(len(c.template.Labels))
		}
		if pods <= maxPods && entries <= maxPodEntries {
			continue
		}
		if pods <= maxPods {
			return c.wantedBy.errorf("%s: with %d, %w, where a volume counts as %d and a claim as %d",
				c.wantedPath, c.wanted, errTooManyEntries, volumeEntries, claimEntries)
		}
		largest := slices.MaxFunc(controllers, func(a, b *controller) int { return cmp.Compare(a.wanted, b.wanted) })
		return largest.wantedBy.errorf("%s: with %d, %w", largest.wantedPath, largest.wanted, errTooManyPods)
	}
	return nil
}

// namePrefixes returns what each controller's pods are named after: its name, with its kind if another has that name too.
func namePrefixes(controllers []*controller) []string {
	type name struct{ namespace, name string }
	users := map[name]int{}
	for _, c := range controllers {
		users[name{c.id.Namespace, c.stem()}]++
	}
	prefixes := make([]string, len(controllers))
	for i, c := range controllers {
		prefix := name{c.id.Namespace, c.stem()}
		if users[prefix] > 1 {
			for users[prefix] > 0 {
				prefix.name += "-" + strings.ToLower(c.id.Kind)
			}
			users[prefix]++
		}
		prefixes[i] = prefix.name
	}
	return prefixes
}

// modelOf returns a controller's next pod, without a name.
func (b *builder) modelOf(c *controller) (*corev1.Pod, error) {
	model := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   c.id.Namespace,
			Labels:      labels.Merge(c.labels(), c.template.Labels),
			Annotations: c.template.Annotations,
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: c.apiVersion, Kind: c.id.Kind, Name: c.id.Name, UID: c.value.GetUID(), Controller: new(true)},
			},
		},
		Spec:   c.template.Spec,
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	if b.FromScratch {
		model.Spec.NodeName = ""
	}
	if err := b.admission.admit(model.Namespace, &model.Spec); err != nil {
		return nil, c.errorf("%s.spec.%w", c.templatePath, err)
	}
	if siblings := lo.Filter(c.members, func(pod *corev1.Pod, _ int) bool { return isLive(pod) }); len(siblings) > 0 {
		b.takeAfter(c, model, newest(siblings))
	}
	return model, nil
}

// takeAfter gives a new pod what webhooks have added to a sibling that a cluster has admitted.
func (b *builder) takeAfter(c *controller, model, sibling *corev1.Pod) {
	spec, stated := &model.Spec, constraints.PodRequests(model)
	if _, operated := c.value.(*operatorObject); operated {
		// The table only guesses at the containers that an operator makes.
		isGuess := func(c corev1.Container) bool { return !hasContainer(&sibling.Spec, c.Name) }
		spec.Containers, spec.InitContainers = slices.DeleteFunc(slices.Clone(spec.Containers), isGuess), slices.DeleteFunc(slices.Clone(spec.InitContainers), isGuess)
	}
	cluster.Grow(spec, &sibling.Spec)
	tolerate(spec, sibling.Spec.Tolerations)
	spec.NodeSelector, spec.SchedulerName = labels.Merge(sibling.Spec.NodeSelector, spec.NodeSelector), sibling.Spec.SchedulerName
	spec.Affinity, spec.Priority = cmp.Or(spec.Affinity, sibling.Spec.Affinity), cmp.Or(spec.Priority, sibling.Spec.Priority)
	if spec.TopologySpreadConstraints == nil {
		spec.TopologySpreadConstraints = sibling.Spec.TopologySpreadConstraints
	}
	if !maps.EqualFunc(stated, constraints.PodRequests(model), resource.Quantity.Equal) {
		b.out.Siblings[b.workloadOf(model)] = cluster.Key(sibling)
	}
}

func (b *builder) workloadOf(model *corev1.Pod) Workload { return lo.LastOrEmpty(b.owners(model)) }

// replicate makes a controller's missing pods. They share all maps and slices that are equal between them.
func (b *builder) replicate(c *controller, prefix string) error {
	model, err := b.modelOf(c)
	if err != nil {
		return err
	}
	set, stateful := c.value.(*appsv1.StatefulSet)
	if stateful {
		// A claim template replaces a volume of its name.
		model.Spec.Volumes = slices.DeleteFunc(slices.Clone(model.Spec.Volumes), func(v corev1.Volume) bool {
			return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == v.Name })
		})
	}
	b.storage.provide(model.Namespace, "", &model.Spec)
	b.inspect(model, c.id, c.missing())

	workload := cmp.Or(b.workloadOf(model), c.id)
	pods := make([]corev1.Pod, c.missing())
	for i, index := range c.freeIndexes(len(pods)) {
		pod := &pods[i]
		*pod = *model
		pod.Name = b.freeName(c, prefix, index)
		if stateful {
			b.makeStateful(pod, set, index)
		} else if c.indexed {
			pod.Labels = labels.Merge(pod.Labels, labels.Set{batchv1.JobCompletionIndexAnnotation: strconv.Itoa(index)})
		}
		b.addPod(pod, workload)
	}
	return nil
}

// freeIndexes returns the n lowest indexes that none of the controller's pods in the input has.
func (c *controller) freeIndexes(n int) []int {
	used := sets.New[string]()
	for _, pod := range c.members {
		used.Insert(cmp.Or(pod.Labels[batchv1.JobCompletionIndexAnnotation], strings.TrimPrefix(pod.Name, c.stem()+"-")))
	}
	index := 0
	if set, ok := c.value.(*appsv1.StatefulSet); ok && set.Spec.Ordinals != nil {
		index = max(0, int(set.Spec.Ordinals.Start))
	}
	indexes := make([]int, 0, n)
	for ; len(indexes) < n; index++ {
		if len(used) == 0 || !used.Has(strconv.Itoa(index)) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// freeName names a replica. Where another pod has that name, the kind tells them apart.
func (b *builder) freeName(c *controller, prefix string, index int) string {
	for {
		name := prefix + "-" + strconv.Itoa(index)
		if _, taken := b.out.Workloads[c.id.Namespace+"/"+name]; !taken {
			return name
		}
		prefix += "-" + strings.ToLower(c.id.Kind)
	}
}

// labels returns the labels that a controller puts on all its pods, which matchLabelKeys and selectors may read.
func (c *controller) labels() labels.Set {
	hash := fnv.New32a()
	fmt.Fprint(hash, c.id)
	// inherit prefers the value on running pods, so that new replicas spread together with them.
	inherit := func(key string) string {
		if len(c.members) > 0 && newest(c.members).Labels[key] != "" {
			return newest(c.members).Labels[key]
		}
		return fmt.Sprintf("%08x", hash.Sum32())
	}
	switch c.id.Kind {
	case kindDeployment:
		return labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: inherit(appsv1.DefaultDeploymentUniqueLabelKey)}
	case kindRollout:
		return labels.Set{labelRolloutHash: inherit(labelRolloutHash)}
	case kindStatefulSet:
		return labels.Set{appsv1.StatefulSetRevisionLabel: inherit(appsv1.StatefulSetRevisionLabel)}
	case kindJob, kindCronJob:
		uid := inherit(batchv1.ControllerUidLabel)
		return labels.Set{batchv1.JobNameLabel: c.id.Name, "job-name": c.id.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
	default:
		return nil
	}
}

// makeStateful gives a StatefulSet's pod its identity and its claims.
func (b *builder) makeStateful(pod *corev1.Pod, set *appsv1.StatefulSet, ordinal int) {
	identity := set.Name + "-" + strconv.Itoa(ordinal)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetPodNameLabel: identity, appsv1.PodIndexLabel: strconv.Itoa(ordinal)})
	pod.Spec.Volumes = slices.Clip(pod.Spec.Volumes)
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		claim := template.Name + "-" + identity
		b.storage.provideClaim(pod.Namespace, claim, template)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
}
