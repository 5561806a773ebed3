package beside_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/beside"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A team has a pool of its own, and pods that select it.
type team struct {
	*run
	name string
}

// addPool makes a pool for the team, with a budget of 10% and any changes in the YAML.
func (tm team) addPool(name, patch string) {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: tm.pool().Spec}
	pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "10%"}}
	pool.Spec.Template.Labels = map[string]string{"team": tm.name}
	pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "team", Value: tm.name, Effect: corev1.TaintEffectNoSchedule}}
	require.NoError(tm.t, yaml.Unmarshal([]byte(patch), pool))
	require.NoError(tm.t, tm.Objects.Create(tm.t.Context(), pool))
}

const optingIn = `metadata: {annotations: {nodepack/managed: "true"}}`

func (r *run) newTeam(name, patch string) team {
	tm := team{r, name}
	tm.addPool(name, patch)
	return tm
}

// deploy makes a Deployment of pods of one CPU, whose template may be given more.
func (tm team) deploy(name string, replicas int32, template string) {
	d := simcloud.Inflate(replicas)
	d.Name, d.Spec.Template.Labels["app"] = name, name
	d.Spec.Template.Spec.NodeSelector = map[string]string{"team": tm.name}
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "team", Value: tm.name}}
	require.NoError(tm.t, yaml.Unmarshal([]byte(template), &d.Spec.Template))
	require.NoError(tm.t, tm.Objects.Create(tm.t.Context(), d))
}

func (r *run) poolNamed(name string) *v1.NodePool {
	pool := &v1.NodePool{}
	require.NoError(r.t, r.Objects.Get(r.t.Context(), client.ObjectKey{Name: name}, pool))
	return pool
}

func (r *run) patch(object client.Object, patch string) {
	require.NoError(r.t, r.Objects.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, lo.Must(yaml.YAMLToJSON([]byte(patch))))))
}

func (tm team) edit(patch string) { tm.patch(tm.poolNamed(tm.name), patch) }

func (tm team) drift() { tm.edit(`spec: {template: {metadata: {labels: {image: new}}}}`) }

func (tm team) claims() []v1.NodeClaim {
	return lo.Filter(tm.run.claims(), func(c v1.NodeClaim, _ int) bool { return c.Labels["team"] == tm.name })
}

func (tm team) awaitPods(n int) {
	tm.t.Helper()
	tm.await(fmt.Sprint(n, " pods of ", tm.name), func() bool {
		return n == lo.CountBy(tm.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeSelector["team"] == tm.name && cluster.PodReady(&pod) })
	})
}

func (tm team) awaitReplaced() {
	tm.t.Helper()
	tm.await("the nodes of "+tm.name+" to be replaced", func() bool {
		return lo.EveryBy(tm.claims(), func(c v1.NodeClaim) bool { return c.Labels["image"] == "new" })
	})
}

func (tm team) awaitBrakes(on bool) {
	tm.t.Helper()
	tm.await(fmt.Sprint("the brakes of ", tm.name, " to be ", on), func() bool {
		limit, limited := tm.poolNamed(tm.name).Spec.Limits["nodes"]
		return on == (limited && limit.IsZero())
	})
}

// awaitEvent waits for one of nodepack's on an object of this kind, whose message matches.
func (r *run) awaitEvent(kind, reason, message string) {
	r.t.Helper()
	r.await(reason+" on a "+kind+": "+message, func() bool {
		selector := fmt.Sprintf("source=nodepack,involvedObject.kind=%s,reason=%s", kind, reason)
		events, err := r.Client.CoreV1().Events("").List(r.t.Context(), metav1.ListOptions{FieldSelector: selector})
		require.NoError(r.t, err)
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return regexp.MustCompile(message).MatchString(e.Message) })
	})
}

func isNodepacks(c v1.NodeClaim) bool { return c.Annotations["nodepack/spec"] != "" }

// TestPoolsInTrouble has one controller, with its defaults, serve pools that each have a trouble of their own. They all wait at once.
func TestPoolsInTrouble(t *testing.T) {
	t.Parallel()
	r := startRun(t)
	r.installPodGroups()
	require.NoError(t, r.Apply(t.Context(), deploy.Active))
	overflow, scratch, frozen := r.newTeam("overflow", optingIn), r.newTeam("scratch", optingIn), r.newTeam("frozen", optingIn)
	overflow.addPool("reserved", `spec: {weight: 50, limits: {cpu: 8}}`)
	budgeted, stuck, gang := r.newTeam("budgeted", optingIn), r.newTeam("stuck", optingIn), r.newTeam("gang", optingIn)
	bounded := r.newTeam("bounded", `{`+optingIn+`, spec: {template: {spec: {terminationGracePeriod: 1h}}}}`)
	capped := r.newTeam("capped", `spec: {limits: {nodes: 3}}`)
	typo := r.newTeam("typo", `{metadata: {annotations: {nodepack/managed: "true", nodepack/max-nodes: "1,000"}},
		spec: {limits: {nodes: 0}, disruption: {budgets: [{nodes: "0"}, {nodes: 10%}]}}}`)
	leader := startReplica(t, "the leader", r.active())
	for _, tm := range []team{overflow, scratch, frozen, budgeted, stuck, gang, bounded} {
		tm.awaitBrakes(true)
	}

	const protected = `metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}`
	overflow.deploy("overflow", 6, "")
	scratch.deploy("scratch", 2, `spec: {volumes: [{name: tmp, emptyDir: {}}]}`)
	frozen.deploy("frozen", 2, "")
	budgeted.deploy("budgeted", 2, "")
	stuck.deploy("stuck", 1, protected)
	bounded.deploy("bounded", 1, protected)
	typo.deploy("typo", 2, "")
	gang.deploy("gang", 2, `metadata: {labels: {scheduling.x-k8s.io/pod-group: gang}}`)
	r.patch(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "overflow"}}, `spec: {replicas: 14}`)
	require.NoError(t, r.Apply(t.Context(), []byte(`
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: none-down, namespace: default},
 spec: {maxUnavailable: 0, selector: {matchLabels: {app: budgeted}}}}
---
{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: gang, namespace: default}, spec: {minMember: 3}}`)))

	// Pods that overflow a limited pool of Karpenter's are bought for at once.
	overflow.awaitPods(14)
	assert.ElementsMatch(t, []bool{true, false}, lo.Uniq(lo.Map(overflow.claims(), func(c v1.NodeClaim, _ int) bool { return isNodepacks(c) })))
	assert.Contains(t, leader.logged(), "event=leftToKarpenter")

	// A refused opt-in leaves the pool to Karpenter, and not to nobody.
	typo.awaitPods(2)
	assert.False(t, lo.SomeBy(typo.claims(), isNodepacks))
	r.awaitEvent("NodePool", "OptInRefused", "1,000")

	// Nothing is bought for a group that is short of its minimum.
	r.awaitEvent("Pod", "NotPlaced", "group")
	assert.Empty(t, gang.claims())

	for tm, pods := range map[team]int{scratch: 2, frozen: 2, budgeted: 2, stuck: 1, bounded: 1} {
		tm.awaitPods(pods)
	}
	frozen.edit(`spec: {disruption: {budgets: [{nodes: "0"}]}}`)
	r.await("the freeze to be read", func() bool { return len(r.poolNamed("frozen").Spec.Disruption.Budgets) == 2 })
	for _, tm := range []team{scratch, frozen, budgeted, stuck, bounded} {
		tm.drift()
	}

	// Opting in and out, even twice, leaves a pool as it was.
	before := r.poolNamed("capped")
	for range 2 {
		require.NoError(t, r.Objects.Patch(t.Context(), r.poolNamed("capped"), client.RawPatch(types.JSONPatchType, deploy.OptIn)))
		capped.awaitBrakes(true)
		assert.Equal(t, "3", r.poolNamed("capped").Annotations[beside.MaxNodesAnnotation])
	}
	require.NoError(t, r.Objects.Patch(t.Context(), r.poolNamed("capped"), client.RawPatch(types.JSONPatchType, deploy.OptOut)))
	capped.awaitBrakes(false)
	assert.Equal(t, before.Spec, r.poolNamed("capped").Spec)
	assert.Equal(t, before.Annotations, r.poolNamed("capped").Annotations)

	// An emptyDir stops no drift. A freeze, a budget and an annotation do, and each says so.
	scratch.awaitReplaced()
	for _, message := range []string{`budgets of pool "frozen"`, "none-down", "stuck.*do-not-disrupt"} {
		r.awaitEvent("Node", "DisruptionBlocked", message)
	}
	r.awaitEvent("NodePool", "DisruptionBlocked", "Budget")
	assert.Positive(t, leader.metric("waiting", `cause="Blocked",kept="Budget",pool="frozen"`))
	for _, tm := range []team{frozen, budgeted, stuck} {
		assert.False(t, lo.SomeBy(tm.claims(), func(c v1.NodeClaim) bool { return c.Labels["image"] == "new" }), tm.name)
	}

	// A terminationGracePeriod bounds a drift, and a stop lifts the hold meanwhile.
	r.await("a deadline", func() bool {
		return slices.ContainsFunc(r.nodes(), hasTaint(provision.HoldTaint)) && strings.Contains(leader.logged(), "reason=Deadline")
	})
	old, _ := lo.Find(bounded.claims(), func(c v1.NodeClaim) bool { return c.Annotations["nodepack/deadline"] != "" })
	assert.WithinRange(t, lo.Must(time.Parse(time.RFC3339, old.Annotations["nodepack/deadline"])), time.Now().Add(45*time.Minute), time.Now().Add(65*time.Minute))
	assert.NotContains(t, leader.logged(), "missingNodeClass")
	leader.stop()
	assert.False(t, slices.ContainsFunc(r.nodes(), hasTaint("nodepack/")))
	r.patch(&old, fmt.Sprintf(`metadata: {annotations: {nodepack/deadline: %q}}`, time.Now().Format(time.RFC3339)))
	leader = startReplica(t, "the next leader", r.active())
	bounded.awaitReplaced()

	// Prices for another region are not acted on.
	right := lo.Must(os.ReadFile(r.CatalogFile))
	r.writeCatalog(bytes.ReplaceAll(right, []byte("us-east-1"), []byte("eu-west-1")))
	scratch.awaitBrakes(false)
	r.awaitEvent("NodePool", "OptInRefused", "eu-west-1")
	r.writeCatalog(right)
	scratch.awaitBrakes(true)

	// With no leader, Karpenter buys again.
	leader.stop()
	require.NoError(t, beside.HandBack(t.Context(), r.Controller()))
	scratch.awaitBrakes(true)
	r.patch(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "nodepack", Name: "nodepack"}},
		fmt.Sprintf(`spec: {renewTime: %q}`, time.Now().Add(-3*time.Minute).UTC().Format(metav1.RFC3339Micro)))
	require.NoError(t, beside.HandBack(t.Context(), r.Controller()))
	scratch.deploy("more", 8, "")
	scratch.awaitPods(10)
	assert.Equal(t, []v1.Budget{{Nodes: "0"}}, r.poolNamed("frozen").Spec.Disruption.Budgets, "a freeze outlasts the brakes")
}

// active returns the configuration that the manifests give an active replica.
func (r *run) active() beside.Config {
	config := r.Controller()
	config.Active = true
	return config
}

func (r *run) installPodGroups() {
	require.NoError(r.t, r.Apply(r.t.Context(), []byte(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.scheduling.x-k8s.io}
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)))
}
