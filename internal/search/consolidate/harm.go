package consolidate

import (
	"cmp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// This file has the rules by which no step takes a service down or leaves it weaker.

// A rulebook says how each pod of a cluster may move.
type rulebook struct {
	Rules
	controllers *cluster.Controllers
	services    cluster.Services
	budgets     *cluster.Budgets
}

// read gives a tenant its budgets and its harms, and pins its node where those forbid a move.
func (b *rulebook) read(t *tenant) {
	if why := b.controllers.WhyGoneForGood(t.pod); why != "" {
		t.wouldLose(model.HarmPod, why)
	}
	if why := cluster.LostData(t.pod, b.EvictEmptyDir); why != "" {
		t.wouldLose(model.HarmData, why)
	}
	var why string
	if t.budget, why = b.budgets.Charged(t.pod); why != "" {
		t.pin(objectionf(keptBudget, "pod %s %s", t.key, why))
	}
	switch service := b.services.Of(t.pod); {
	case service == nil || b.AllowDowntime:
	case service.Pods == 1:
		b.readOnlyReplica(t)
	default:
		t.pace = service.Budget(b.budgets.Covers(t.pod))
		if service.Ready == 1 && cluster.PodReady(t.pod) {
			t.wouldLose(model.HarmService, "is the only one of its replicas that is ready")
		}
	}
}

func (b *rulebook) readOnlyReplica(t *tenant) {
	why := b.controllers.WhyNoRestart(t.pod)
	if why == "" && b.NoRestarts {
		why = "the caller cannot restart it"
	}
	if t.restarts = why == ""; t.restarts {
		return
	}
	loss := model.Harm{Pod: t.key, Kind: model.HarmService, Reason: "is an only replica, and " + why}
	t.harms = append(t.harms, loss)
	if t.host.outdated == 0 {
		t.pin(objectionf(keptPod, "pod %s %s", t.key, loss.Reason))
	}
}

func (t *tenant) wouldLose(kind model.HarmKind, why string) {
	t.harms = append(t.harms, model.Harm{Pod: t.key, Kind: kind, Reason: why})
	t.pin(objectionf(keptPod, "pod %s %s", t.key, why))
}

// apart returns caps for the services that are in several places, and would not be by the pods that stay alone.
func (c *state) apart(moving []*tenant) map[cluster.Workload][]compile.ReplicaCap {
	if c.rules.AllowDowntime {
		return nil
	}
	caps, seen, goes := map[cluster.Workload][]compile.ReplicaCap{}, map[cluster.Workload]bool{}, lo.Keyify(moving)
	for _, t := range moving {
		if seen[t.service] || !cluster.Serves(t.pod) {
			continue
		}
		seen[t.service] = true
		replicas := c.replicas[t.service]
		staying := lo.Reject(replicas, func(other *tenant, _ int) bool { return lo.HasKey(goes, other) })
		for _, key := range [...]string{corev1.LabelHostname, corev1.LabelTopologyZone} {
			if inSeveral(replicas, key) && !inSeveral(staying, key) {
				caps[t.service] = append(caps[t.service], compile.ReplicaCap{Key: key, Most: len(replicas) - 1})
			}
		}
	}
	return caps
}

// inSeveral reports whether the pods are on several nodes or, for another key than the hostname, are known to be in several domains.
func inSeveral(pods []*tenant, key string) bool {
	first := ""
	return lo.SomeBy(pods, func(t *tenant) bool {
		domain := t.host.node.Name
		if key != corev1.LabelHostname {
			domain = t.host.node.Labels[key]
		}
		first = cmp.Or(first, domain)
		return domain != "" && domain != first
	})
}

// blockGathering keeps the nodes whose pods a trial would bring together with all their replicas.
func (c *state) blockGathering(t *trial) {
	if c.rules.AllowDowntime {
		return
	}
	step := c.stepOf(t)
	gathered := lo.KeyBy(step.Gathers, func(e risk.Exposure) cluster.Workload { return e.Workload })
	// One node for each service is enough: the others may still go without it.
	for _, move := range step.Moves {
		pod := t.pods[move.Pod]
		if e, is := gathered[pod.service]; is && cluster.Serves(pod.pod) && (e.Node != "" || pod.host.node.Labels[corev1.LabelTopologyZone] != e.Zone) {
			where := lo.Ternary(e.Node != "", "on one node", "in one zone")
			t.block(pod.host, objectionf(keptNoRoom, "pod %s has no other place, but with all its replicas %s", pod.key, where))
			delete(gathered, pod.service)
		}
	}
}
