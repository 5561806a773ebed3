package beside

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are listed in docs/karpenter.md. A vector without labels is a gauge that is absent until it has a value.
type metrics struct {
	registry *prometheus.Registry

	leader, reloadFailing prometheus.Gauge
	managed, warnings     *prometheus.GaugeVec

	surveyed, clusterCost, freshCost, freshBound, saving, unpriced, unplaced *prometheus.GaugeVec
	wouldBuy, wouldBuyCost, wouldRemove, wouldSave, unschedulable            *prometheus.GaugeVec

	waiting, longestWait, leftToKarpenter, refused *prometheus.GaugeVec

	claims, steps, evictions, restarts *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Namespace: "nodepack", Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "nodepack", Name: name, Help: help}, labels)
	}
	return &metrics{
		registry:      registry,
		leader:        gauge("leader", "1 on the replica that holds the lease.").WithLabelValues(),
		reloadFailing: gauge("reload_failing", "1 while the catalog or the pools cannot be read, and older ones serve.").WithLabelValues(),
		managed:       gauge("pool_managed", "1 for a pool that has opted in and that Karpenter has let go of.", "pool"),
		warnings:      gauge("input_warning", "1 for each kind of doubt about the pools that could change the figures.", "event"),

		surveyed:    gauge("survey_timestamp_seconds", "When the cluster was last compared with a fresh plan."),
		clusterCost: gauge("cluster_cost", "Hourly price of the NodePools' nodes."),
		freshCost:   gauge("fresh_plan_cost", "Hourly price of a plan made afresh for the pods on those nodes."),
		freshBound:  gauge("fresh_plan_lower_bound", "Hourly price that no plan for those pods can beat."),
		saving:      gauge("fresh_plan_saving", "The cluster's cost less the fresh plan's. Absent while a node has no price or a pod no place."),
		unpriced:    gauge("unpriced_nodes", "The NodePools' nodes that the catalog has no price for."),
		unplaced:    gauge("fresh_plan_unplaced_pods", "Running pods for which the fresh plan has no place."),

		wouldBuy:      gauge("would_buy_nodes", "Nodes that the pending pods need.", "pool", "instance_type", "zone", "capacity_type"),
		wouldBuyCost:  gauge("would_buy_cost", "Hourly price of those nodes."),
		unschedulable: gauge("unschedulable_pods", "Pending pods that no node or pool can take."),
		wouldRemove:   gauge("would_remove_nodes", "Nodes that consolidation would remove or replace now.", "reason"),
		wouldSave:     gauge("would_save", "Hourly saving of those steps."),

		waiting:         gauge("waiting", "Pods and nodes that the loop waits on, by the cause and the rule that keeps a node.", "cause", "pool", "kept"),
		longestWait:     gauge("longest_wait_seconds", "How long the oldest of them has waited.", "cause"),
		leftToKarpenter: gauge("left_to_karpenter_pods", "Pending pods that a pool of Karpenter's can take."),
		refused:         gauge("pool_refused", "1 for a pool that asks to opt in, and stays with Karpenter.", "pool"),

		claims:    counter("nodeclaims_total", "NodeClaims that were created, were deleted, or failed to launch.", "pool", "outcome"),
		steps:     counter("steps_total", "Consolidation steps that were finished or abandoned.", "reason", "outcome"),
		evictions: counter("evictions_total", "Pods evicted."),
		restarts:  counter("restarts_total", "Deployments restarted, to move an only replica."),
	}
}
