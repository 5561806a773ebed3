package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A pod is the latest version of a Pod, and what its controller and its kubelet know.
type pod struct {
	*corev1.Pod
	key string
	// workload is nil for a DaemonSet's pod, and for one that an edit made.
	workload *workload
	machine  *machine
	revision int
	// run is how long a Job's pod must run.
	run        Seconds
	job        *batchv1.Job
	readySince time.Time
	// misplaced is set once the scheduler's choice for it has been refused.
	misplaced bool
}

func (p *pod) isLive() bool  { return p.DeletionTimestamp == nil && !cluster.Finished(p.Pod) }
func (p *pod) isReady() bool { return p.isLive() && !p.readySince.IsZero() }

// isRunning reports whether the pod would lose work with its node.
func (p *pod) isRunning(now time.Time) bool {
	return !cluster.OfNode(p.Pod) && !cluster.Finished(p.Pod) && !cluster.Overdue(p.Pod, now)
}

func (p *pod) spec() Workload {
	if p.workload == nil {
		return Workload{}
	}
	return p.workload.Workload
}

func (c *Cluster) newUID() types.UID {
	c.lastUID++
	return types.UID(fmt.Sprint("uid-", c.lastUID))
}

// addPod takes over the object.
func (c *Cluster) addPod(object *corev1.Pod, w *workload) *pod {
	if object.UID == "" {
		object.UID = c.newUID()
	}
	if object.CreationTimestamp.IsZero() {
		object.CreationTimestamp = metav1.NewTime(c.now)
	}
	object.Namespace, object.Status.Phase = cluster.Namespace(object), cmp.Or(object.Status.Phase, corev1.PodPending)
	p := &pod{Pod: object, key: cluster.Key(object), workload: w}
	c.pods, c.byName.pods[p.key] = append(c.pods, p), p
	if w != nil {
		p.revision, w.pods = w.revision, append(w.pods, p)
	}
	c.changed()
	return p
}

func (c *Cluster) exists(p *pod) bool { return c.byName.pods[p.key] == p }

// editPod returns the Pod's next version, whose maps and lists are still those of the last.
func (c *Cluster) editPod(p *pod) *corev1.Pod {
	next := *p.Pod
	p.Pod = &next
	c.changed()
	return p.Pod
}

func (c *Cluster) bind(p *pod, m *machine) {
	p.machine, m.pods = m, append(m.pods, p)
	object := c.editPod(p)
	object.Spec.NodeName = m.name
	object.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(c.now))}
	c.setReady(p, false)
	c.after(cmp.Or(p.spec().Start, defaultStart).Duration(), func() { c.start(p) })
}

// start makes a bound pod ready, and sets a Job running.
func (c *Cluster) start(p *pod) {
	canRun := func() bool { return c.exists(p) && p.isLive() && !p.machine.silent }
	if !canRun() || p.isReady() {
		return
	}
	c.setReady(p, true)
	if p.run > 0 {
		c.after(p.run.Duration(), func() {
			if canRun() {
				c.removePod(p)
			}
		})
	}
}

func (c *Cluster) setReady(p *pod, ready bool) {
	p.readySince = lo.Ternary(ready, c.now, time.Time{})
	c.editPod(p).Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
		{Type: corev1.PodReady, Status: lo.Ternary(ready, corev1.ConditionTrue, corev1.ConditionFalse)},
	}
}

// deletePod gives a bound pod its time to stop. On a silent node it then stays for good.
func (c *Cluster) deletePod(p *pod) {
	if p.machine == nil {
		c.removePod(p)
		return
	}
	if p.DeletionTimestamp != nil {
		return
	}
	grace := Seconds(lo.FromPtrOr(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	grace = min(max(grace, 0), longestTime)
	c.setReady(p, false)
	c.editPod(p).DeletionTimestamp = new(metav1.NewTime(c.now.Add(grace.Duration())))
	c.after(min(grace, cmp.Or(p.spec().Stop, defaultStop)).Duration(), func() {
		if c.exists(p) && !p.machine.silent {
			c.removePod(p)
		}
	})
}

func (c *Cluster) removePod(p *pod) {
	is := func(other *pod) bool { return other == p }
	c.pods = slices.DeleteFunc(c.pods, is)
	delete(c.byName.pods, p.key)
	if p.workload != nil {
		p.workload.pods = slices.DeleteFunc(p.workload.pods, is)
	}
	if p.machine != nil {
		p.machine.pods = slices.DeleteFunc(p.machine.pods, is)
	}
	c.changed()
}
