package manifest

import autoscalingv2 "k8s.io/api/autoscaling/v2"

// An autoscaler keeps a workload's replicas in a range.
type autoscaler struct {
	*entry
	least, most int
	// wakes is set if it scales up from 0, which a HorizontalPodAutoscaler does not.
	wakes bool
}

// autoscalers returns them by their targets. An operator's comes before the HorizontalPodAutoscaler that it keeps.
func (b *builder) autoscalers() (map[Workload]*autoscaler, error) {
	byTarget := map[Workload]*autoscaler{}
	for _, e := range b.entries {
		var target Workload
		a := &autoscaler{entry: e}
		switch o := e.value.(type) {
		case *autoscalingv2.HorizontalPodAutoscaler:
			target = Workload{o.Spec.ScaleTargetRef.Kind, o.Namespace, o.Spec.ScaleTargetRef.Name}
			a.least, a.most = orOne(o.Spec.MinReplicas), int(o.Spec.MaxReplicas)
			if least := max(1, a.least); a.most < least {
				return nil, e.errorf("spec.maxReplicas: must be at least %d, not %d", least, a.most)
			}
		case *operatorObject:
			if !o.kind.Scales {
				continue
			}
			w, err := b.describe(e, o, nil)
			if err != nil {
				return nil, err
			}
			if w.Scales == nil {
				continue
			}
			target = Workload{w.Scales.Kind, o.Namespace, w.Scales.Name}
			if a.least, a.most, a.wakes = w.Scales.Min, w.Scales.Max, true; a.most < a.least {
				return nil, e.errorf("spec: the most replicas, %d, are below the least, %d", a.most, a.least)
			}
		default:
			continue
		}
		if b.HPAMax && b.byName[target] == nil {
			b.warnings.add(warnNoScaleTarget, target.String())
		}
		if earlier := byTarget[target]; earlier == nil || !earlier.wakes {
			byTarget[target] = a
		}
	}
	return byTarget, nil
}

// apply returns the replicas that a workload ends up with. A nil autoscaler leaves them.
func (a *autoscaler) apply(replicas int, peak bool) int {
	switch {
	case a == nil:
		return replicas
	case peak:
		return a.most
	case replicas == 0 && !a.wakes:
		return 0
	default:
		return min(max(replicas, a.least), a.most)
	}
}

// field names the bound that gave a number of replicas.
func (a *autoscaler) field(replicas int) string {
	switch {
	case a.wakes:
		return "spec"
	case replicas == a.most:
		return "spec.maxReplicas"
	default:
		return "spec.minReplicas"
	}
}
