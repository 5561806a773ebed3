package policy

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Horizon is how far ahead the policy looks. A saving is counted for this long, and a pod that outlives it is as good as lasting.
	Horizon = time.Hour
	// firstGuess is how long a job of an unknown kind is taken to run. Once it is older, it is given as long again.
	firstGuess = 10 * time.Minute
	// guessWeight is what that guess counts for beside one observed run.
	guessWeight = 0.3
	// runsKept and forgetAfter bound the memory: runs for each kind, and the time since a kind's last run.
	runsKept    = 32
	forgetAfter = 48 * time.Hour
)

// Lifetimes learns how long each kind of job runs. The zero value knows nothing yet.
type Lifetimes struct {
	running map[podID]job
	kinds   map[kind]*runs
}

type podID struct {
	namespace, name string
	uid             types.UID
}

// A kind is the jobs that are taken to be alike. Owners and labels will not do, since each run has its own.
type kind struct {
	namespace, image string
	load             Load
}

type job struct {
	kind    kind
	started time.Time
}

type runs struct {
	lengths []time.Duration
	last    time.Time
}

// IsJob reports whether a pod ends by itself.
func IsJob(pod *corev1.Pod) bool {
	if policy := pod.Spec.RestartPolicy; policy != "" {
		return policy != corev1.RestartPolicyAlways
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "Job"
}

func idOf(pod *corev1.Pod) podID { return podID{pod.Namespace, pod.Name, pod.UID} }

func jobOf(pod *corev1.Pod, now time.Time) job {
	j := job{kind: kind{namespace: pod.Namespace, load: PodLoad(pod)}, started: now}
	if len(pod.Spec.Containers) > 0 {
		j.kind.image = pod.Spec.Containers[0].Image
	}
	if pod.Status.StartTime != nil {
		j.started = pod.Status.StartTime.Time
	}
	return j
}

// Observe takes the pods that hold room on a node now. A job that is no longer among them has ended.
// One that is being deleted was cut short, which says nothing of its kind.
func (l *Lifetimes) Observe(bound []*corev1.Pod, now time.Time) {
	running := make(map[podID]job, len(l.running))
	for _, pod := range bound {
		if !IsJob(pod) {
			continue
		}
		id := idOf(pod)
		j, known := l.running[id]
		if delete(l.running, id); pod.DeletionTimestamp != nil {
			continue
		}
		if !known {
			j = jobOf(pod, now)
		}
		running[id] = j
	}
	// Only so many runs are kept, so their order matters.
	for _, j := range slices.SortedFunc(maps.Values(l.running), func(a, b job) int { return a.started.Compare(b.started) }) {
		l.record(j, now)
	}
	l.running = running
}

func (l *Lifetimes) record(j job, ended time.Time) {
	r := l.kinds[j.kind]
	if r == nil {
		if l.kinds == nil {
			l.kinds = map[kind]*runs{}
		}
		maps.DeleteFunc(l.kinds, func(_ kind, r *runs) bool { return ended.Sub(r.last) > forgetAfter })
		r = &runs{}
		l.kinds[j.kind] = r
	}
	r.lengths, r.last = append(r.lengths[max(0, len(r.lengths)+1-runsKept):], ended.Sub(j.started)), ended
}

// Left returns how much of the [Horizon] a pod is likely to stay for: for a job, the mean over
// the runs of its kind that got as far as it has.
func (l *Lifetimes) Left(pod *corev1.Pod, now time.Time) time.Duration {
	switch {
	case pod.DeletionTimestamp != nil:
		return 0
	case !IsJob(pod):
		return Horizon
	}
	j, known := l.running[idOf(pod)]
	if !known {
		j = jobOf(pod, now)
	}
	return l.leftAt(j.kind, now.Sub(j.started))
}

// Usual returns how long a job of this pod's kind runs, up to the [Horizon].
func (l *Lifetimes) Usual(pod *corev1.Pod) time.Duration {
	return l.leftAt(jobOf(pod, time.Time{}).kind, 0)
}

func (l *Lifetimes) leftAt(k kind, age time.Duration) time.Duration {
	sum, count := time.Duration(guessWeight*float64(min(max(age, firstGuess), Horizon))), guessWeight
	if r := l.kinds[k]; r != nil {
		for _, length := range r.lengths {
			if length > age {
				sum, count = sum+min(length-age, Horizon), count+1
			}
		}
	}
	return time.Duration(float64(sum) / count)
}
