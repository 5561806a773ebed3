package compile_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

const zone, hostname = corev1.LabelTopologyZone, corev1.LabelHostname

type edit = func(*corev1.Pod)

func amounts(cpu string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("8Gi")}
}

// pod asks for one CPU. Its app is the first letter of its name.
func pod(name string, edits ...edit) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name[:1]}}}
	p.Spec.Containers = []corev1.Container{{Name: "main"}}
	for _, e := range append([]edit{asking("1")}, edits...) {
		e(p)
	}
	return p
}

func asking(cpu string) edit {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	}
}

func on(node string) edit { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func inNamespace(name string) edit { return func(p *corev1.Pod) { p.Namespace = name } }

func selecting(key, value string) edit {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

func tolerating(keys ...string) edit {
	return func(p *corev1.Pod) {
		for _, key := range keys {
			p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
	}
}

func port(addresses ...string) edit {
	return func(p *corev1.Pod) {
		for _, address := range addresses {
			p.Spec.Containers[0].Ports = append(p.Spec.Containers[0].Ports, corev1.ContainerPort{HostPort: 80, HostIP: address})
		}
	}
}

func mounting(source corev1.VolumeSource) edit {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func claiming(name string) edit {
	return mounting(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

func disk(readOnly bool) edit {
	return mounting(corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: "d", ReadOnly: readOnly}})
}

func term(app, key string, namespaces ...string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: key, Namespaces: namespaces, LabelSelector: metav1.SetAsLabelSelector(map[string]string{"app": app})}}
}

func avoiding(terms []corev1.PodAffinityTerm) edit {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func joining(terms []corev1.PodAffinityTerm) edit {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func spreading(key string) edit {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: metav1.SetAsLabelSelector(p.Labels)},
		}
	}
}

// twoNodes is a cluster with nothing to buy: n1 in zone a and n2 in zone b, of 4 CPUs and one disk each, and claims on disks in zone b.
func twoNodes(pods ...*corev1.Pod) *compile.Input {
	in := &compile.Input{Settings: compile.Settings{KeepPreferences: true, MaxOptions: 1}}
	in.Pods, in.Unavailable = pods, []model.Offering{{}}
	for name, where := range map[string]string{"n1": "a", "n2": "b"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{zone: where}}}
		node.Status.Allocatable = amounts("4")
		node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("10")
		drivers := []storagev1.CSINodeDriver{{Name: "disks", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}}
		in.Nodes = append(in.Nodes, node)
		in.CSINodes = append(in.CSINodes, &storagev1.CSINode{ObjectMeta: node.ObjectMeta, Spec: storagev1.CSINodeSpec{Drivers: drivers}})
	}
	for name, mode := range map[string]corev1.PersistentVolumeAccessMode{"shared": corev1.ReadWriteOnce, "sole": corev1.ReadWriteOncePod} {
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
		}
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{zone: "b"}}}
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disks"}
		in.Claims, in.Volumes = append(in.Claims, claim), append(in.Volumes, volume)
	}
	return in
}

func planFor(t *testing.T, in *compile.Input, pools ...constraints.Pool) *model.Plan {
	t.Helper()
	offerings := func(price float64) []instancetype.Offering { return []instancetype.Offering{{Zone: "a", Price: price}} }
	catalog, err := compile.NewCatalog(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
		{Name: "arm", Labels: map[string]string{corev1.LabelArchStable: "arm64"}, Capacity: amounts("2"), Offerings: offerings(1)},
		{Name: "amd", Labels: map[string]string{corev1.LabelArchStable: "amd64"}, Capacity: amounts("2"), Offerings: offerings(2)},
	}}, pools, nil, 0)
	require.NoError(t, err)
	compiled, err := catalog.Compile(in)
	require.NoError(t, err)
	result := &solver.Result{}
	if problem := compiled.Problem(); problem != nil {
		result, err = solver.Solve(problem, solver.Fast, func() bool { return false })
		require.NoError(t, err)
	}
	return compiled.Expand(result)
}

// Each case runs some pods, and asks which nodes would take one more, or why none would.
func TestEachRuleOnRunningNodes(t *testing.T) {
	type pods = []*corev1.Pod
	both := func(edits ...edit) pods {
		return pods{pod("r1", append(edits, on("n1"))...), pod("r2", append(edits, on("n2"))...)}
	}
	gated := func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}} }
	for name, c := range map[string]struct {
		running pods
		edit    edit
		taints  map[string][]string
		nodes   []string
		cause   model.Cause
	}{
		"requests: fit the room left":      {running: pods{pod("r", on("n1"), asking("3500m"))}, edit: asking("1"), nodes: []string{"n2"}},
		"requests: too large":              {edit: asking("5"), cause: model.CauseResources},
		"requests: negative":               {edit: asking("-1"), cause: model.CauseInvalidSpec},
		"node affinity: a selector":        {edit: selecting(zone, "b"), nodes: []string{"n2"}},
		"node affinity: by name":           {edit: selecting(hostname, "n1"), nodes: []string{"n1"}},
		"node affinity: no match":          {edit: selecting(zone, "c"), cause: model.CauseNodeSelector},
		"taints: not tolerated":            {taints: map[string][]string{"n1": {"x"}}, edit: tolerating(), nodes: []string{"n2"}},
		"taints: all must be tolerated":    {taints: map[string][]string{"n1": {"x"}, "n2": {"x", "y"}}, edit: tolerating("x"), nodes: []string{"n1"}},
		"taints: on every node":            {taints: map[string][]string{"n1": {"x"}, "n2": {"y"}}, edit: tolerating(), cause: model.CauseTaints},
		"gates":                            {edit: gated, cause: model.CauseGated},
		"ports: the same address":          {running: pods{pod("r", on("n1"), port("10.0.0.1"))}, edit: port("10.0.0.1"), nodes: []string{"n2"}},
		"ports: another address":           {running: both(port("10.0.0.1")), edit: port("10.0.0.2"), nodes: []string{"n1", "n2"}},
		"ports: one address against all":   {running: both(port("")), edit: port("10.0.0.2"), cause: model.CauseHostPorts},
		"ports: all addresses against one": {running: both(port("10.0.0.1")), edit: port("0.0.0.0"), cause: model.CauseHostPorts},
		"ports: a pod's own do not clash":  {edit: port("", "10.0.0.1"), nodes: []string{"n1", "n2"}},
		"disks: read by both":              {running: both(disk(true)), edit: disk(true), nodes: []string{"n1", "n2"}},
		"disks: written by one":            {running: both(disk(false)), edit: disk(true), cause: model.CauseVolumes},
		"volumes: in a zone":               {edit: claiming("shared"), nodes: []string{"n2"}},
		"volumes: missing":                 {edit: claiming("absent"), cause: model.CauseVolumes},
		"volumes: attached once for all":   {running: pods{pod("r", on("n2"), claiming("shared"))}, edit: claiming("shared"), nodes: []string{"n2"}},
		"volumes: over the attach limit":   {running: pods{pod("r", on("n2"), claiming("shared"))}, edit: claiming("sole"), cause: model.CauseVolumes},
		"volumes: for one pod":             {running: pods{pod("r", on("n2"), claiming("sole"))}, edit: claiming("sole"), cause: model.CauseVolumes},
		"bans: by a running pod":           {running: pods{pod("r", on("n1"), avoiding(term("p", zone)))}, edit: asking("1"), nodes: []string{"n2"}},
		"bans: only in their namespace":    {running: both(avoiding(term("p", zone))), edit: inNamespace("other"), nodes: []string{"n1", "n2"}},
		"anti-affinity":                    {running: both(), edit: avoiding(term("r", hostname)), cause: model.CauseTopology},
		"anti-affinity: listed namespaces": {running: both(inNamespace("b")), edit: avoiding(term("r", hostname, "a", "b")), cause: model.CauseTopology},
		"anti-affinity: another namespace": {running: both(inNamespace("b")), edit: avoiding(term("r", hostname)), nodes: []string{"n1", "n2"}},
		"affinity":                         {running: pods{pod("r", on("n2"))}, edit: joining(term("r", zone)), nodes: []string{"n2"}},
		"affinity: the first of its kind":  {edit: joining(term("p", zone)), nodes: []string{"n1", "n2"}},
		"spread":                           {running: pods{pod("p0", on("n1"))}, edit: spreading(zone), nodes: []string{"n2"}},
		"spread: over a key that none has": {edit: spreading("rack"), cause: model.CauseTopology},
	} {
		t.Run(name, func(t *testing.T) {
			input := func(last *corev1.Pod) *compile.Input {
				in := twoNodes(append(slices.Clone(c.running), last)...)
				for _, node := range in.Nodes {
					for _, key := range c.taints[node.Name] {
						node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
					}
				}
				return in
			}
			var taking []string
			for _, node := range []string{"n1", "n2"} {
				nominated := pod("p", c.edit, func(p *corev1.Pod) { p.Status.NominatedNodeName = node })
				plan := planFor(t, input(nominated), constraints.Pool{Name: "default"})
				if len(plan.Existing) > 0 && plan.Existing[0].Node == node && len(plan.Relaxed) == 0 {
					taking = append(taking, node)
				}
				if c.cause != "" && assert.Len(t, plan.Left, 1) {
					assert.Equal(t, c.cause, plan.Left[0].Cause, plan.Left[0].Reason)
				}
			}
			assert.Equal(t, c.nodes, taking)
		})
	}
}

func TestEachRuleOnNewNodes(t *testing.T) {
	usual := constraints.Pool{Name: "p"}
	amdByDefault := constraints.Pool{Name: "p", Defaults: map[string]string{corev1.LabelArchStable: "amd64"}}
	oneNode := constraints.Pool{Name: "p", Limits: corev1.ResourceList{constraints.ResourceNodes: resource.MustParse("1")}}
	armAgent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}}
	armAgent.Spec.Template.Spec = pod("agent", asking("1500m"), selecting(corev1.LabelArchStable, "arm64")).Spec
	for name, c := range map[string]struct {
		pool    constraints.Pool
		pods    []*corev1.Pod
		daemons []*appsv1.DaemonSet
		least   int
		bought  []string
	}{
		"the cheapest":               {pool: usual, pods: []*corev1.Pod{pod("a"), pod("b")}, bought: []string{"arm"}},
		"defaults: hold":             {pool: amdByDefault, pods: []*corev1.Pod{pod("a")}, bought: []string{"amd"}},
		"defaults: are overridden":   {pool: amdByDefault, pods: []*corev1.Pod{pod("a", selecting("beta.kubernetes.io/arch", "arm64"))}, bought: []string{"arm"}},
		"daemons: take their room":   {pool: usual, pods: []*corev1.Pod{pod("a")}, daemons: []*appsv1.DaemonSet{armAgent}, bought: []string{"amd"}},
		"ports: need a node each":    {pool: usual, pods: []*corev1.Pod{pod("a", port("")), pod("b", port("10.0.0.1"))}, bought: []string{"arm", "arm"}},
		"limits: cap the purchase":   {pool: oneNode, pods: []*corev1.Pod{pod("a"), pod("b"), pod("c")}, bought: []string{"arm"}},
		"least size: with no pods":   {pool: amdByDefault, least: 2, bought: []string{"amd", "amd"}},
		"least size: serves pods":    {pool: usual, pods: []*corev1.Pod{pod("a", asking("2"))}, least: 2, bought: []string{"arm", "arm"}},
		"least size: within a limit": {pool: oneNode, least: 2, bought: []string{"arm"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := &compile.Input{Settings: compile.Settings{MaxOptions: 1, MinNewNodes: map[string]int{"p": c.least}}}
			in.Pods, in.DaemonSets = c.pods, c.daemons
			var bought []string
			for _, packing := range planFor(t, in, c.pool).Packings {
				bought = append(bought, slices.Repeat([]string{packing.InstanceType}, len(packing.Nodes))...)
			}
			assert.Equal(t, c.bought, bought)
		})
	}
}

func TestEphemeralVolumesOfOneSpecAreEachPodsOwn(t *testing.T) {
	first := pod("a1", mounting(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("late")}},
	}}))
	second, third := *first, *first
	second.Name, third.Name = "a2", "a3"
	in := twoNodes(first, &second, &third)
	in.StorageClasses = []*storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: "disks", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
	plan := planFor(t, in, constraints.Pool{Name: "default"})
	assert.Len(t, plan.Existing, 2, "each node attaches one")
	assert.Len(t, plan.Left, 1)
}

func TestAnAbandonedCompileEndsWithAnErrorWhereverItIs(t *testing.T) {
	catalog, err := compile.NewCatalog(instancetype.Builtin(), []constraints.Pool{{Name: "default"}}, nil, 0)
	require.NoError(t, err)
	in := twoNodes(pod("r", on("n1"), avoiding(term("p", zone))))
	in.Unavailable = nil
	for i := range 100 {
		in.Pods = append(in.Pods, pod(fmt.Sprint("p", i), spreading(zone), asking(fmt.Sprint(1+i, "m"))))
	}
	for patience := 0; ; patience += 1 + patience/30 {
		polls := 0
		in.Abandoned = func() bool { polls++; return polls > patience }
		_, err := catalog.Compile(in)
		if polls <= patience {
			require.NoError(t, err)
			require.Greater(t, patience, 20, "it must ask at every stage")
			return
		}
		require.ErrorIs(t, err, context.Canceled, patience)
	}
}
