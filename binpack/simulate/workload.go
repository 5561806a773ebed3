package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A workload is a controller and its pods.
type workload struct {
	Workload
	pods               []*pod
	replicas, revision int
	// sizes are those of a Deployment's ReplicaSets, by revision.
	sizes map[int]int
	// jobs counts those that would be running if none ever waited.
	jobs int
	made int
	// last is of the pod made last. Its siblings share its labels and owner, since every look at the cluster reads them all.
	last metav1.ObjectMeta
	// shown is its Deployment as last listed.
	shown *appsv1.Deployment
	// changed is when something other than the autoscaler last placed or deleted one of its pods.
	changed time.Time
}

func newWorkload(spec Workload) *workload {
	spec.Template = *spec.Template.DeepCopy()
	if spec.Job {
		spec.Template.Spec.RestartPolicy = cmp.Or(spec.Template.Spec.RestartPolicy, corev1.RestartPolicyNever)
	}
	return &workload{Workload: spec, sizes: map[int]int{}}
}

func (w *workload) newObject(name string, revision int) *corev1.Pod {
	hash := "r" + strconv.Itoa(revision)
	switch {
	case w.Job:
		return newOwnedPod(name, &w.Template, "batch/v1", "Job", name, nil)
	case w.StatefulSet:
		return newOwnedPod(name, &w.Template, "apps/v1", "StatefulSet", w.Name, map[string]string{appsv1.StatefulSetRevisionLabel: hash})
	}
	return newOwnedPod(name, &w.Template, "apps/v1", "ReplicaSet", w.Name+"-"+hash, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash})
}

func newOwnedPod(name string, template *corev1.PodTemplateSpec, apiVersion, kind, owner string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: cluster.Namespace(template), Labels: lo.Assign(template.Labels, labels), Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner, UID: types.UID(kind + "-" + owner), Controller: new(true)}},
	}}
}

func (w *workload) podName(n int) string { return fmt.Sprint(w.Name, "-", n) }

func (w *workload) ready() int { return lo.CountBy(w.pods, (*pod).isReady) }

// create makes a pod with a name that none has had.
func (c *Cluster) create(w *workload, revision int) *pod {
	for {
		object := w.newObject(w.podName(w.made), revision)
		w.made++
		if len(w.last.OwnerReferences) > 0 && w.last.OwnerReferences[0].UID == object.OwnerReferences[0].UID {
			object.Labels, object.OwnerReferences = w.last.Labels, w.last.OwnerReferences
		}
		w.last = object.ObjectMeta
		if c.byName.pods[cluster.Key(object)] == nil {
			p := c.addPod(object, w)
			p.revision = revision
			return p
		}
	}
}

func (c *Cluster) drop(p *pod) {
	p.workload.changed = c.now
	c.deletePod(p)
}

// reconcile is the workload's controller.
func (c *Cluster) reconcile(w *workload) {
	switch {
	case w.Job:
	case w.StatefulSet:
		c.reconcileStatefulSet(w)
	default:
		c.reconcileDeployment(w)
	}
}

func (c *Cluster) startJob(w *workload, run Seconds) {
	p := c.create(w, 0)
	p.run, p.job = run, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}, Spec: batchv1.JobSpec{Template: w.Template}}
	w.jobs++
	c.after((cmp.Or(w.Start, defaultStart) + run).Duration(), func() { w.jobs-- })
}

// retryJob starts a Job again from its beginning, if the pod is one's and is about to be lost.
func (c *Cluster) retryJob(p *pod) {
	if p.run > 0 && p.isLive() {
		next := c.create(p.workload, 0)
		next.run, next.OwnerReferences, next.job = p.run, p.OwnerReferences, new(*p.job)
		next.job.Status.Failed++
	}
}

// reconcileStatefulSet changes one pod at a time, and only while those before it are ready.
func (c *Cluster) reconcileStatefulSet(w *workload) {
	byName := lo.KeyBy(w.pods, func(p *pod) string { return p.Name })
	var outdated *pod
	for ordinal := range w.replicas {
		p := byName[w.podName(ordinal)]
		if p == nil {
			if object := w.newObject(w.podName(ordinal), w.revision); c.byName.pods[cluster.Key(object)] == nil {
				c.addPod(object, w)
			}
		}
		if p == nil || !p.isReady() {
			return
		}
		if p.revision != w.revision {
			outdated = p
		}
		delete(byName, p.Name)
	}
	// Of equal prefixes, the longer name has the higher ordinal.
	surplus := lo.MaxBy(lo.Values(byName), func(a, b *pod) bool { return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) > 0 })
	if p := cmp.Or(surplus, outdated); p != nil {
		c.drop(p)
	}
}

func (w *workload) budget() *policyv1.PodDisruptionBudget {
	ready := w.ready()
	desired := max(0, w.replicas-scaled(w.MaxUnavailable, w.replicas, true))
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name, Namespace: cluster.Namespace(&w.Template), UID: types.UID("budget-" + w.Name), Generation: 1},
		Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: w.MaxUnavailable, Selector: &metav1.LabelSelector{MatchLabels: w.Template.Labels}},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, ExpectedPods: int32(w.replicas),
			DesiredHealthy: int32(desired), CurrentHealthy: int32(ready), DisruptionsAllowed: int32(max(0, ready-desired)),
		},
	}
}

// scaled takes a number or a percentage that has been validated.
func scaled(portion *intstr.IntOrString, total int, roundUp bool) int {
	return lo.Must(intstr.GetScaledValueFromIntOrPercent(portion, total, roundUp))
}

// startDaemons gives each ready node the pods of the DaemonSets that select and tolerate it, if they fit.
func (c *Cluster) startDaemons() {
	for _, m := range c.machines {
		if m.node == nil || m.node == m.daemonsFor {
			continue
		}
		m.daemonsFor = m.node
		for _, set := range c.others.DaemonSets {
			template := set.Spec.Template
			template.Namespace = set.Namespace
			object := newOwnedPod(set.Name+"-"+m.name, &template, "apps/v1", "DaemonSet", set.Name, nil)
			if c.byName.pods[cluster.Key(object)] == nil && cluster.NodeReady(m.node) && c.refusal(object, m, nil) == nil {
				c.bind(c.addPod(object, nil), m)
			}
		}
	}
}

func live(pods []*pod) []*pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.isLive() })
}
