package simulate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// reconcileDeployment is the Deployment controller and those of its ReplicaSets.
func (c *Cluster) reconcileDeployment(w *workload) {
	if w.sizes[w.revision] == w.replicas && len(w.sizes) == 1 && lo.CountBy(w.pods, (*pod).isLive) == w.replicas {
		return
	}
	for before := map[int]int(nil); !maps.Equal(before, w.sizes) || before == nil; {
		before = maps.Clone(w.sizes)
		if w.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			w.recreate()
		} else {
			w.roll()
		}
		for _, revision := range slices.Sorted(maps.Keys(w.sizes)) {
			c.reconcileReplicaSet(w, revision)
		}
		maps.DeleteFunc(w.sizes, func(revision, size int) bool { return size == 0 && revision != w.revision })
	}
}

// recreate makes the new pods once all of the old ones are gone.
func (w *workload) recreate() {
	for revision := range w.sizes {
		w.sizes[revision] = 0
	}
	if !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.revision != w.revision }) {
		w.sizes[w.revision] = w.replicas
	}
}

// roll grows the new ReplicaSet within the surge, and shrinks the old ones while enough pods stay available.
func (w *workload) roll() {
	rolling, quarter := lo.FromPtr(w.Strategy.RollingUpdate), new(intstr.FromString("25%"))
	surge := scaled(cmp.Or(rolling.MaxSurge, quarter), w.replicas, true)
	unavailable := scaled(cmp.Or(rolling.MaxUnavailable, quarter), w.replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	total := func() int { return lo.Sum(lo.Values(w.sizes)) }
	w.sizes[w.revision] = min(w.replicas, w.sizes[w.revision]+max(0, w.replicas+surge-total()))

	ready := lo.CountValuesBy(lo.Filter(w.pods, func(p *pod, _ int) bool { return p.isReady() }), func(p *pod) int { return p.revision })
	starting := max(0, w.sizes[w.revision]-ready[w.revision])
	spare := total() - starting - max(0, w.replicas-unavailable)
	old := lo.Without(slices.Sorted(maps.Keys(w.sizes)), w.revision)
	// Old pods that are not ready go first.
	for _, keeps := range []map[int]int{ready, nil} {
		for _, revision := range old {
			fewer := max(0, min(spare, w.sizes[revision]-keeps[revision]))
			w.sizes[revision] -= fewer
			spare -= fewer
		}
	}
}

func (c *Cluster) reconcileReplicaSet(w *workload, revision int) {
	all := live(w.pods)
	own := lo.Filter(all, func(p *pod, _ int) bool { return p.revision == revision })
	for range w.sizes[revision] - len(own) {
		c.create(w, revision)
	}
	surplus := len(own) - w.sizes[revision]
	if surplus <= 0 {
		return
	}
	// A ReplicaSet drops pods that are unbound, not ready, of low deletion cost, crowded on their node, and then young.
	crowd := lo.CountValuesBy(all, func(p *pod) *machine { return p.machine })
	slices.Reverse(own)
	slices.SortStableFunc(own, func(a, b *pod) int {
		return cmp.Or(a.progress()-b.progress(), a.deletionCost()-b.deletionCost(), crowd[b.machine]-crowd[a.machine], b.readySince.Compare(a.readySince))
	})
	for _, p := range own[:surplus] {
		c.drop(p)
	}
}

func (p *pod) progress() int { return lo.Count([]bool{p.machine != nil, p.isReady()}, true) }

func (p *pod) deletionCost() int {
	cost, _ := strconv.ParseInt(p.Annotations[corev1.PodDeletionCost], 10, 32) // none counts as 0
	return int(cost)
}

// deployment returns the same object until it changes.
func (w *workload) deployment() *appsv1.Deployment {
	status := appsv1.DeploymentStatus{Replicas: int32(lo.Sum(lo.Values(w.sizes))), UpdatedReplicas: int32(w.sizes[w.revision])}
	if d := w.shown; d == nil || int(*d.Spec.Replicas) != w.replicas || d.Status.Replicas != status.Replicas || d.Status.UpdatedReplicas != status.UpdatedReplicas {
		w.shown = &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace(&w.Template), Name: w.Name},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(w.replicas)), Strategy: w.Strategy, Template: w.Template},
			Status:     status,
		}
	}
	return w.shown
}
