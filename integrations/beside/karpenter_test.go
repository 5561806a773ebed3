package beside_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/integrations/beside/internal/sandbox"
	"github.com/nodepack/nodepack/integrations/controlplane"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A run is a sandbox under test.
type run struct {
	*sandbox.Sandbox
	t *testing.T
}

// TestBesideKarpenter is one life of a cluster. A shadow replica watches all of it, with the active replicas' rights.
func TestBesideKarpenter(t *testing.T) {
	t.Parallel()
	r := startRun(t)
	config := r.Controller()
	config.SurveyEvery = 2 * time.Second
	shadow := startReplica(t, "the shadow", config)
	r.await("Karpenter to take the pool up", func() bool { return r.pool().StatusConditions().Root().IsTrue() && len(r.pool().Annotations) > 0 })

	// Karpenter lets go of the pool, and the shadow only says what it would do.
	r.stopKarpenter()
	r.await("the pool to opt in", func() bool { return shadow.metric("pool_managed", "default") == 1 })
	r.scale(300)
	r.await("the shadow's plan", func() bool { return strings.Contains(shadow.logged(), "for 300 pod(s)") })
	planned := shadow.metric("would_buy_cost", "")
	require.Empty(t, r.claims())
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := shadow.get(path)
		assert.Equal(t, http.StatusOK, status, path)
	}

	// From 0 to 300, through a zone that is sold out and a restart while the nodes boot.
	require.NoError(t, errors.Join(r.Apply(t.Context(), deploy.Active), r.Apply(t.Context(), deploy.Steer)))
	r.SellOut("us-east-1a")
	r.Booting.Store(true)
	first := startReplica(t, "the first leader", r.active())
	r.await("machines for all the pods", func() bool {
		claims := r.claims()
		room := lo.SumBy(claims, func(c v1.NodeClaim) int64 { return c.Status.Allocatable.Cpu().MilliValue() / 1000 })
		return room >= 300 && lo.EveryBy(claims, func(c v1.NodeClaim) bool { return c.Status.NodeName != "" })
	})
	assert.Positive(t, first.metric("nodeclaims_total", "failed"))
	bought := r.claimNames()
	config = r.active()
	config.Steer = true
	second := startReplica(t, "the second leader", config)
	r.await("the second replica to be ready", func() bool { status, _ := second.get("/readyz"); return status == http.StatusOK })
	assert.Zero(t, second.metric("leader", ""))
	first.stop()
	r.await("the second replica to take over", func() bool { return strings.Contains(second.logged(), "event=resuming") })
	r.SellOut()
	r.Booting.Store(false)
	r.awaitSettled(300)
	assert.Equal(t, bought, r.claimNames(), "the new leader buys nothing twice")
	r.await("the shadow to price the nodes", func() bool { return near(shadow.metric("cluster_cost", ""), planned, 0.05) })

	// Back to 30.
	r.scale(30)
	r.await("the cluster to shrink, or to say why an empty node stays", func() bool {
		return r.cost() < planned/5 || strings.Contains(second.logged(), "in case its pods come again")
	})

	// A new template drifts every claim.
	r.patchPool(types.MergePatchType, []byte(`{"spec": {"template": {"metadata": {"labels": {"image": "new"}}}}}`))
	r.await("the drifted claims to be replaced", func() bool {
		return lo.EveryBy(r.claims(), func(c v1.NodeClaim) bool { return c.Labels["image"] == "new" })
	})
	r.awaitSettled(30)
	assert.Contains(t, second.logged(), "reason=Outdated")
	assert.Less(t, r.cost(), planned/5)
	for _, claim := range r.claims() {
		assert.Nil(t, claim.StatusConditions().Get(v1.ConditionTypeDrifted), claim.Name)
		assert.Contains(t, claim.Annotations, "nodepack/spec", "Karpenter bought %s", claim.Name)
	}

	// Prices are reloaded, and a broken file leaves the last ones.
	r.await("the shadow to catch up", func() bool { return near(shadow.metric("cluster_cost", ""), r.cost(), 1e-6) })
	doubled := 2 * r.cost()
	r.writeCatalog(r.catalogTimes(2))
	r.await("the new prices", func() bool { return near(shadow.metric("cluster_cost", ""), doubled, 0.1) })
	r.writeCatalog([]byte("{"))
	r.await("the fault to show", func() bool { return second.metric("reload_failing", "") == 1 })

	// The way back: Karpenter buys again, and nodepack does not.
	r.patchPool(types.JSONPatchType, deploy.OptOut)
	r.await("the pool to opt out", func() bool { return second.metric("pool_managed", "default") == 0 })
	r.await("the brakes to be lifted", func() bool { return len(r.pool().Spec.Disruption.Budgets) == 1 })
	created := second.metric("nodeclaims_total", "created")
	r.scale(60)
	r.await("Karpenter to buy", func() bool { return r.running() == 60 })
	r.await("the taints to be lifted", func() bool { return !slices.ContainsFunc(r.nodes(), hasTaint("nodepack/")) })
	assert.InDelta(t, created, second.metric("nodeclaims_total", "created"), 0)

	assert.Subset(t, r.eventReasons(), []string{"Launching", "NoCapacity", "Evicted"})
	assert.Equal(t, []string{"POST leases", "PUT leases"}, shadow.written())
	assert.NotContains(t, first.written(), "POST pods/binding")
	assert.Subset(t, second.written(), []string{"POST nodeclaims", "DELETE nodeclaims", "PATCH nodes", "POST pods/eviction", "POST pods/binding"})
}

func near(got, want, share float64) bool { return got >= want*(1-share) && got <= want*(1+share) }

func startRun(t *testing.T) *run {
	t.Helper()
	box, err := sandbox.Start(t.Context())
	if errors.Is(err, controlplane.ErrNotInstalled) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(filepath.Join(box.Dir, "karpenter.log")); t.Failed() {
			t.Logf("Karpenter's log ends:\n%s", log[max(0, len(log)-3_000):])
		}
		assert.NoError(t, box.Stop())
	})
	return &run{Sandbox: box, t: t}
}

// await fails only once nothing has moved for minutes, or after far longer, so that a slow machine does not fail it.
func (r *run) await(what string, done func() bool) {
	r.t.Helper()
	const stallLimit, waitLimit = 3 * time.Minute, 15 * time.Minute
	last, began := "", time.Now()
	defer func() { r.t.Logf("waited %.0fs for %s", time.Since(began).Seconds(), what) }()
	for moved := began; !done(); time.Sleep(500 * time.Millisecond) {
		if now := fmt.Sprintf("%d pods running, and the claims %v", r.running(), sets.List(r.claimNames())); now != last {
			last, moved = now, time.Now()
		}
		if time.Since(moved) > stallLimit || time.Since(began) > waitLimit {
			r.t.Fatalf("gave up waiting for %s, with %s", what, last)
		}
	}
}

// awaitSettled waits until just so many pods run, and each claim has a node that is open and in use, and each node a claim.
func (r *run) awaitSettled(pods int) {
	r.t.Helper()
	r.await(fmt.Sprint(pods, " pods to run, and nothing else"), func() bool {
		all := r.pods()
		used := sets.New(lo.Map(all, func(pod corev1.Pod, _ int) string { return pod.Spec.NodeName })...)
		claimed := sets.New[string]()
		for _, claim := range r.claims() {
			claimed.Insert(lo.Ternary(claim.DeletionTimestamp == nil && claim.StatusConditions().Root().IsTrue(), claim.Status.NodeName, "in flux"))
		}
		return len(all) == pods && r.running() == pods && used.Equal(claimed) && lo.EveryBy(r.nodes(), func(node corev1.Node) bool {
			return claimed.Has(node.Name) && !hasTaint(provision.HoldTaint)(node)
		})
	})
}

func hasTaint(prefix string) func(corev1.Node) bool {
	return func(node corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, prefix) })
	}
}

func (r *run) nodes() []corev1.Node {
	nodes, err := r.Client.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{})
	require.NoError(r.t, err)
	return nodes.Items
}

func (r *run) pods() []corev1.Pod {
	pods, err := r.Client.CoreV1().Pods(metav1.NamespaceDefault).List(r.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(r.t, err)
	return pods.Items
}

func (r *run) running() int {
	return lo.CountBy(r.pods(), func(pod corev1.Pod) bool { return cluster.PodReady(&pod) && pod.DeletionTimestamp == nil })
}

func (r *run) claims() []v1.NodeClaim {
	var claims v1.NodeClaimList
	require.NoError(r.t, r.Objects.List(r.t.Context(), &claims))
	return claims.Items
}

// claimNames leaves out the claims that are going.
func (r *run) claimNames() sets.Set[string] {
	return sets.New(lo.FilterMap(r.claims(), func(c v1.NodeClaim, _ int) (string, bool) { return c.Name, c.DeletionTimestamp == nil })...)
}

func (r *run) pool() *v1.NodePool {
	pool := &v1.NodePool{}
	require.NoError(r.t, r.Objects.Get(r.t.Context(), client.ObjectKey{Name: "default"}, pool))
	return pool
}

func (r *run) patchPool(kind types.PatchType, patch []byte) {
	require.NoError(r.t, r.Objects.Patch(r.t.Context(), r.pool(), client.RawPatch(kind, patch)))
}

// stopKarpenter opts in with the brakes written out, as a pool that is kept in Git does.
func (r *run) stopKarpenter() {
	r.patch(r.pool(), `{`+optingIn+`, spec: {limits: {nodes: 0}, disruption: {budgets: [{nodes: "0"}, {nodes: 100%}]}}}`)
}

func (r *run) scale(replicas int) {
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	require.NoError(r.t, r.Objects.Patch(r.t.Context(), simcloud.Inflate(0), client.RawPatch(types.MergePatchType, patch)))
}

func (r *run) eventReasons() []string {
	events, err := r.Client.CoreV1().Events(metav1.NamespaceDefault).List(r.t.Context(), metav1.ListOptions{FieldSelector: "source=nodepack"})
	require.NoError(r.t, err)
	return lo.Uniq(lo.Map(events.Items, func(e corev1.Event, _ int) string { return e.Reason }))
}

// cost is the claims' price as the provider labels them.
func (r *run) cost() float64 {
	return lo.SumBy(r.claims(), func(c v1.NodeClaim) (price float64) {
		_, _ = fmt.Sscan(c.Labels["eks-node-viewer/instance-price"], &price) // A claim that has not launched has none.
		return price
	})
}

func (r *run) catalogTimes(factor float64) []byte {
	catalog, err := instancetype.Read(bytes.NewReader(lo.Must(os.ReadFile(r.CatalogFile))))
	require.NoError(r.t, err)
	var text bytes.Buffer
	require.NoError(r.t, lo.Must(catalog.Adjust(instancetype.Adjustment{Factor: &factor})).Write(&text))
	return text.Bytes()
}

func (r *run) writeCatalog(text []byte) {
	require.NoError(r.t, os.WriteFile(r.CatalogFile, text, 0o600))
}
