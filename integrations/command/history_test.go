package command_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
)

var (
	dayName   = flag.String("day", "mixed-100", "the generated day whose metrics go through Prometheus")
	dayLength = flag.Duration("length", 8*time.Hour, "its length")
	daySeed   = flag.Uint64("seed", 1, "its seed")
)

func TestADayIsReplayedFromARealPrometheus(t *testing.T) {
	t.Parallel()
	server := startPrometheus(t, "{}")
	config, err := workloads.NewDay(*dayName, *dayLength, *daySeed)
	require.NoError(t, err)
	config.Start = time.Now().Truncate(time.Minute).Add(-config.Day.Until.Duration())
	script := nodepack(t, "replay", "--queries", "--since", dayLength.String())
	cluster, err := simulate.New(config)
	require.NoError(t, err)
	loop, metrics := cluster.Loop(simulate.Unsteered), stateMetrics{map[[2]string]*jobTimes{}}
	for at := config.Day.From.Duration(); at <= config.Day.Until.Duration(); at += time.Minute {
		require.NoError(t, cluster.Run(t.Context(), loop, config.Start.Add(at).Sub(cluster.Now())))
		server.write(config.Start.Add(at), metrics.scrape(cluster.Snapshot(), cluster.Now()))
	}
	day, err := cluster.Report(t.Context())
	require.NoError(t, err)

	queries := exec.CommandContext(t.Context(), "sh")
	queries.Dir, queries.Stdin, queries.Env = t.TempDir(), bytes.NewReader(script), append(os.Environ(), "PROMETHEUS="+server.address, "no_proxy=127.0.0.1")
	out, err := queries.CombinedOutput()
	require.NoError(t, err, string(out))

	var replayed struct {
		Bill    float64
		History struct {
			Cost, Understood float64
			Warnings         []string
		}
	}
	args := []string{"replay", "--history", filepath.Join(queries.Dir, "history"), "--catalog", saveCatalog(t, config.Catalog), "-o", "json"}
	require.NoError(t, json.Unmarshal(nodepack(t, append(args, "-f", save(t, dumpOf(config.Day, cluster.Snapshot())))...), &replayed))
	t.Logf("the day's bill is %.3f, and its replay has %+v", day.Bill, replayed)
	assert.InEpsilon(t, day.Bill, replayed.History.Cost, 0.02)
	assert.InEpsilon(t, day.Bill, replayed.Bill, 0.05)
	assert.Greater(t, replayed.History.Understood, 0.95)
}

// dumpOf returns the pool and the services as they are at the end. The Jobs are gone by then, and known only from the history.
func dumpOf(day simulate.Day, end binpack.Request) []byte {
	var dump bytes.Buffer
	fmt.Fprintf(&dump, `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": {"template": {"spec": {"requirements": %s}}}}`,
		lo.Must(json.Marshal(day.Requirements)))
	objects := json.NewEncoder(&dump)
	for _, set := range day.DaemonSets {
		lo.Must0(objects.Encode(appsv1.DaemonSet{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: set.ObjectMeta, Spec: set.Spec}))
	}
	for _, d := range end.Deployments {
		lo.Must0(objects.Encode(appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: d.ObjectMeta, Spec: d.Spec}))
	}
	for _, w := range lo.Filter(day.Workloads, func(w simulate.Workload, _ int) bool { return w.MaxUnavailable != nil }) {
		lo.Must0(objects.Encode(policyv1.PodDisruptionBudget{
			TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: metav1.ObjectMeta{Namespace: w.Template.Namespace, Name: w.Name},
			Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: w.MaxUnavailable, Selector: &metav1.LabelSelector{MatchLabels: w.Template.Labels}},
		}))
	}
	return dump.Bytes()
}

// stateMetrics stands in for kube-state-metrics. It keeps the Jobs that have ended for a while, as a cluster does.
type stateMetrics struct{ jobs map[[2]string]*jobTimes }

type jobTimes struct{ start, lastSeen time.Time }

type labels = map[string]string

func (m stateMetrics) scrape(cluster binpack.Request, now time.Time) scrape {
	s, replicaSets := scrape{}, map[[2]string]float64{}
	for _, node := range cluster.Nodes {
		s.set("kube_node_created", labels{"node": node.Name}, float64(node.CreationTimestamp.Unix()))
		s.set("kube_node_labels", lo.Assign(labels{"node": node.Name}, lo.MapKeys(node.Labels, func(_, key string) string {
			return "label_" + strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace(key)
		})), 1)
	}
	for _, d := range cluster.Deployments {
		s.set("kube_deployment_spec_replicas", labels{"namespace": d.Namespace, "deployment": d.Name}, float64(*d.Spec.Replicas))
	}
	for _, pod := range cluster.Pods {
		owner, own := pod.OwnerReferences[0], labels{"namespace": pod.Namespace, "pod": pod.Name}
		s.set("kube_pod_owner", lo.Assign(own, labels{"owner_kind": owner.Kind, "owner_name": owner.Name}), 1)
		s.set("kube_pod_status_phase", lo.Assign(own, labels{"phase": "Running"}), lo.Ternary(pod.Status.Phase == corev1.PodRunning, 1.0, 0))
		for _, container := range pod.Spec.Containers {
			for name, amount := range container.Resources.Requests {
				s.set("kube_pod_container_resource_requests", lo.Assign(own, labels{"container": container.Name, "resource": string(name)}), amount.AsApproximateFloat64())
			}
		}
		switch key := [2]string{pod.Namespace, owner.Name}; {
		case pod.DeletionTimestamp != nil:
		case owner.Kind == "ReplicaSet":
			replicaSets[key]++
		case owner.Kind == "Job":
			m.jobs[key] = &jobTimes{lo.FromPtrOr(m.jobs[key], jobTimes{start: pod.CreationTimestamp.Time}).start, now}
		}
	}
	for key, replicas := range replicaSets {
		s.set("kube_replicaset_spec_replicas", labels{"namespace": key[0], "replicaset": key[1]}, replicas)
	}
	for key, job := range m.jobs {
		own, isActive := labels{"namespace": key[0], "job_name": key[1]}, job.lastSeen.Equal(now)
		s.set("kube_job_status_start_time", own, float64(job.start.Unix()))
		s.set("kube_job_status_active", own, lo.Ternary(isActive, 1.0, 0))
		if !isActive {
			s.set("kube_job_status_completion_time", own, float64(job.lastSeen.Add(30*time.Second).Unix()))
		}
		if now.Sub(job.lastSeen) > 10*time.Minute {
			delete(m.jobs, key)
		}
	}
	return s
}
