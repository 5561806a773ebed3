package manifest

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// A controller is a workload that wants a number of pods from one template.
type controller struct {
	*entry
	apiVersion string
	template   *corev1.PodTemplateSpec
	// templatePath is where the template stands in the object.
	templatePath string
	wanted       int
	// wantedBy and wantedPath are the object and the field that set wanted.
	wantedBy   *entry
	wantedPath string
	// indexed is set for a Job whose pods carry their completion index.
	indexed bool
	// role names one of several sets of pods that an operator's object has.
	role string
	// members are its pods in the input.
	members []*corev1.Pod
}

func (c *controller) missing() int { return c.wanted - len(c.members) }

// stem is what its pods are named after.
func (c *controller) stem() string {
	if c.role == "" {
		return c.id.Name
	}
	return c.id.Name + "-" + c.role
}

// controllers returns the workloads that make pods. One whose own controller is in the input leaves that to it.
func (b *builder) controllers() ([]*controller, error) {
	autoscalers, err := b.autoscalers()
	if err != nil {
		return nil, err
	}
	b.out.Ranges = lo.MapValues(autoscalers, func(a *autoscaler, _ Workload) Range { return Range{a.least, a.most} })
	running := b.cronJobsWithRuns()
	var out []*controller
	for _, e := range b.entries {
		var c *controller
		switch o := e.value.(type) {
		case *appsv1.Deployment:
			c, err = b.scaled(e, "apps/v1", &o.Spec.Template, o.Spec.Replicas, autoscalers[e.id])
		case *appsv1.StatefulSet:
			c, err = b.scaled(e, "apps/v1", &o.Spec.Template, o.Spec.Replicas, autoscalers[e.id])
		case *appsv1.ReplicaSet:
			if owner := controllerOf(o); owner == nil || b.byName[Workload{owner.Kind, o.Namespace, owner.Name}] == nil {
				c, err = b.scaled(e, "apps/v1", &o.Spec.Template, o.Spec.Replicas, autoscalers[e.id])
			}
		case *corev1.ReplicationController:
			c, err = b.scaled(e, "v1", cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{}), o.Spec.Replicas, autoscalers[e.id])
		case *batchv1.Job:
			if !isFinished(o) {
				c, err = b.job(e, "spec", &o.Spec, o.Spec.Suspend, o.Status.Succeeded)
			}
		case *batchv1.CronJob:
			if !running[e.id] {
				c, err = b.job(e, "spec.jobTemplate.spec", &o.Spec.JobTemplate.Spec, o.Spec.Suspend, 0)
			}
		}
		if err != nil {
			return nil, err
		}
		if c != nil && e.value.GetDeletionTimestamp() == nil {
			c.members, out = b.members[e.id], append(out, c)
		}
	}
	return b.addOperated(out, autoscalers)
}

// scaled sizes a workload that has replicas.
func (b *builder) scaled(e *entry, apiVersion string, template *corev1.PodTemplateSpec, replicas *int32, scaler *autoscaler) (*controller, error) {
	c := &controller{
		entry: e, apiVersion: apiVersion, template: template, templatePath: "spec.template",
		wanted: orOne(replicas), wantedBy: e, wantedPath: "spec.replicas",
	}
	if c.wanted < 0 {
		return nil, e.errorf("spec.replicas: %d is negative", c.wanted)
	}
	if n := scaler.apply(c.wanted, b.HPAMax); n != c.wanted {
		c.wanted, c.wantedBy, c.wantedPath = n, scaler.entry, scaler.field(n)
	}
	return c, nil
}

// job sizes one run of a Job, whose spec stands at path.
func (b *builder) job(e *entry, path string, spec *batchv1.JobSpec, suspend *bool, succeeded int32) (*controller, error) {
	c := &controller{
		entry: e, apiVersion: "batch/v1", template: &spec.Template, templatePath: path + ".template",
		wanted: orOne(spec.Parallelism), wantedBy: e, wantedPath: path + ".parallelism",
		indexed: lo.FromPtr(spec.CompletionMode) == batchv1.IndexedCompletion,
	}
	switch {
	case c.wanted < 0:
		return nil, e.errorf("%s: %d is negative", c.wantedPath, c.wanted)
	case orOne(spec.Completions) < 0:
		return nil, e.errorf("%s.completions: %d is negative", path, *spec.Completions)
	case lo.FromPtr(suspend) && (e.id.Kind == kindCronJob || !awaitsKueue(e.value)):
		b.warnings.add(warnSuspended, e.id.String())
		c.wanted = 0
	case spec.Completions != nil:
		c.wanted = min(c.wanted, int(*spec.Completions)-int(succeeded))
	case succeeded > 0:
		// A work queue starts no pod once one has succeeded.
		c.wanted = 0
	}
	return c, nil
}

// cronJobsWithRuns returns the CronJobs whose run is in the input as a Job, or as the pods of one.
func (b *builder) cronJobsWithRuns() map[Workload]bool {
	running := map[Workload]bool{}
	for _, job := range all[*batchv1.Job](b.reader) {
		if owner := controllerOf(job); owner != nil && !isFinished(job) {
			running[Workload{owner.Kind, job.Namespace, owner.Name}] = true
		}
	}
	for _, cron := range all[*batchv1.CronJob](b.reader) {
		for _, job := range cron.Status.Active {
			if len(b.members[Workload{kindJob, cron.Namespace, job.Name}]) > 0 {
				running[Workload{kindCronJob, cron.Namespace, cron.Name}] = true
			}
		}
	}
	return running
}

func isFinished(job *batchv1.Job) bool {
	ends := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget}
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(ends, c.Type)
	})
}

func orOne(n *int32) int { return int(lo.FromPtrOr(n, 1)) }
