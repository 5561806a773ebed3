package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The limits of a day.
const (
	longestDay  Seconds = 31 * 24 * 60 * 60
	longestTime Seconds = 365 * 24 * 60 * 60
	mostEvents          = 1_000_000
	// mostPods is for the greatest sizes of all workloads together, with each Job as one.
	mostPods = 150_000
)

// A length is a field that holds a time.
type length struct {
	field string
	value Seconds
}

func checkLengths(lengths ...length) error {
	for _, l := range lengths {
		if !(0 <= l.value && l.value <= longestTime) {
			return fmt.Errorf("%s: %v is not a number of seconds from 0 to %.0f", l.field, l.value, longestTime)
		}
	}
	return nil
}

func (d *Day) validate() error {
	err := checkLengths(length{"from", d.From}, length{"until", d.Until}, length{"boot", d.Boot}, length{"bootSpread", d.BootSpread},
		length{"billingPeriod", d.BillingPeriod}, length{"cacheLag", d.CacheLag})
	switch {
	case err != nil:
		return err
	case d.Until > longestDay:
		return fmt.Errorf("until: %.0f is past the limit of 31 days", d.Until)
	case d.Until <= d.From && d.From > 0:
		return fmt.Errorf("until: %v is not after from, %v", d.Until, d.From)
	case 0 < d.BillingPeriod && d.BillingPeriod < 1:
		return fmt.Errorf("billingPeriod: %v is under a second", d.BillingPeriod)
	case len(d.Events) > mostEvents:
		return fmt.Errorf("events: there are more than the limit of %d", mostEvents)
	}
	if i := slices.IndexFunc(d.DaemonSets, func(set *appsv1.DaemonSet) bool { return set == nil || set.Name == "" }); i >= 0 {
		return fmt.Errorf("daemonSets[%d]: has no metadata.name", i)
	}
	return nil
}

func (w *Workload) validate() error {
	if faults := validation.IsDNS1123Subdomain(w.Name); len(faults) > 0 {
		return fmt.Errorf("name: %s", faults[0])
	}
	rolling := lo.FromPtr(w.Strategy.RollingUpdate)
	switch strategy := w.Strategy.Type; {
	case w.Job && w.StatefulSet:
		return errors.New("is both a job and a statefulSet")
	case len(w.Template.Spec.Containers) == 0:
		return errors.New("template.spec.containers: is empty")
	case w.Template.Spec.NodeName != "":
		return errors.New("template.spec.nodeName: is set, and a day's nodes have no names beforehand")
	case w.MaxUnavailable != nil && (w.Job || len(w.Template.Labels) == 0):
		return errors.New("maxUnavailable: needs a Deployment or a StatefulSet with template.metadata.labels")
	case strategy != "" && strategy != appsv1.RecreateDeploymentStrategyType && strategy != appsv1.RollingUpdateDeploymentStrategyType:
		return fmt.Errorf("strategy.type: %.40q is neither RollingUpdate nor Recreate", strategy)
	}
	return cmp.Or(
		checkLengths(length{"start", w.Start}, length{"stop", w.Stop}),
		checkPortion("maxUnavailable", w.MaxUnavailable),
		checkPortion("strategy.rollingUpdate.maxSurge", rolling.MaxSurge),
		checkPortion("strategy.rollingUpdate.maxUnavailable", rolling.MaxUnavailable),
	)
}

func checkPortion(field string, portion *intstr.IntOrString) error {
	if portion == nil {
		return nil
	}
	if n, err := intstr.GetScaledValueFromIntOrPercent(portion, 100, true); err != nil || n < 0 || n > mostPods {
		return fmt.Errorf("%s: %.40q is neither a number of pods nor a percentage", field, portion.String())
	}
	return nil
}

// validate takes the event's workload, which is nil if it names none that is known.
func (e *Event) validate(w *workload) error {
	ofWorkload := lo.Count([]bool{e.Replicas != nil, e.Roll, e.Run != 0}, true)
	ofCloud := lo.Count([]bool{e.Drift, e.Shortage != nil, e.Failure != nil, e.Trouble != nil}, true)
	switch {
	case ofWorkload+ofCloud != 1:
		return errors.New("needs just one of replicas, roll, run, drift, shortage, failure and trouble")
	case ofCloud == 1 && e.Workload != "":
		return errors.New("workload: goes only with replicas, roll or run")
	case ofWorkload == 1 && w == nil:
		return fmt.Errorf("workload: there is none named %.80q", e.Workload)
	case ofWorkload == 1 && w.Job != (e.Run != 0):
		return fmt.Errorf("workload %q: a job takes run, and any other replicas or roll", w.Name)
	case e.Replicas != nil && (*e.Replicas < 0 || *e.Replicas > mostPods):
		return fmt.Errorf("replicas: %d is not from 0 to %d", *e.Replicas, mostPods)
	}
	return cmp.Or(checkLengths(length{"at", e.At}, length{"run", e.Run}), e.Shortage.validate(), e.Failure.validate(), e.Trouble.validate())
}

func (s *Shortage) validate() error {
	if s == nil {
		return nil
	}
	return checkLengths(length{"shortage.until", s.Until})
}

func (f *Failure) validate() error {
	kinds := []string{string(FailureLost), string(FailureNotice), string(FailureSilent), string(FailureUnhealthy)}
	switch {
	case f == nil:
		return nil
	case !slices.Contains(kinds, string(f.Kind)):
		return fmt.Errorf("failure.kind: %.40q is none of %s", f.Kind, strings.Join(kinds, ", "))
	case f.Node != "" && f.Zone != "":
		return errors.New("failure: has both a node and a zone")
	case f.Until != 0 && f.Zone == "":
		return errors.New("failure.until: needs a zone")
	}
	return checkLengths(length{"failure.until", f.Until})
}

func (t *Trouble) validate() error {
	switch {
	case t == nil:
		return nil
	case !(0 <= t.Errors && t.Errors <= 1):
		return fmt.Errorf("trouble.errors: %v is not a share from 0 to 1", t.Errors)
	case !(0 <= t.Duds && t.Duds <= 1):
		return fmt.Errorf("trouble.duds: %v is not a share from 0 to 1", t.Duds)
	}
	return checkLengths(length{"trouble.delay", t.Delay}, length{"trouble.until", t.Until})
}

// checkSize refuses events that ask for too many pods.
func checkSize(events []Event) error {
	greatest, total := map[string]int{}, 0
	for _, e := range events {
		if e.Run > 0 {
			total++
		}
		if more := lo.FromPtr(e.Replicas) - greatest[e.Workload]; more > 0 {
			greatest[e.Workload] += more
			total += more
		}
	}
	if total > mostPods {
		return fmt.Errorf("events: they ask for %d pods, and the limit is %d", total, mostPods)
	}
	return nil
}
