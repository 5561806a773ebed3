package scheduler

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/controlplane"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// The scheduler keeps all its filters and tries all nodes. It may not preempt, and needs no scores with one node left.
const schedulerConfig = `
percentageOfNodesToScore: 100
podMaxBackoffSeconds: 1
profiles:
- schedulerName: default-scheduler
  plugins: {postFilter: {disabled: [{name: "*"}]}}
extenders:
- {urlPrefix: %q, filterVerb: filter, nodeCacheCapable: true, httpTimeout: 1m}
`

// A stage is a control plane on which plans are played, one at a time.
type stage struct {
	t          *testing.T
	client     kubernetes.Interface
	extender   *extender
	namespaces []string
	templates  []*resourcev1.ResourceClaimTemplate
}

func newStage(t *testing.T, edits ...func(*controlplane.Options)) *stage {
	t.Helper()
	filter := &extender{passed: map[types.UID]chan struct{}{}}
	server := httptest.NewServer(filter)
	t.Cleanup(server.Close)
	options := controlplane.Options{
		SchedulerConfig: fmt.Sprintf(schedulerConfig, server.URL),
		// These would add not-ready taints and finalizers that no controller is there to remove, and refuse a bare priority or overhead.
		DisableAdmission: []string{"TaintNodesByCondition", "StorageObjectInUseProtection", "Priority", "RuntimeClass"},
	}
	for _, edit := range edits {
		edit(&options)
	}
	plane := controlplane.ForTest(t, options)
	config := rest.CopyConfig(plane.Config)
	config.WarningHandler = rest.NoWarnings{} // old label names and null selectors are there on purpose
	return &stage{t: t, client: kubernetes.NewForConfigOrDie(config), extender: filter}
}

// set creates all but the pending pods, as they will be once the plan's nodes are up, and returns each placed pod's node.
func (s *stage) set(in *scenario.Scenario, plan *binpack.Plan) map[string]string {
	nodes, csiNodes, homes := s.nodesOf(in, plan)
	for _, namespace := range in.Namespaces {
		s.needNamespace(namespace)
	}
	for _, pod := range in.Pods {
		s.needNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}})
	}
	createAll(s, s.client.StorageV1().StorageClasses().Create, in.StorageClasses...)
	createAll(s, s.client.CoreV1().PersistentVolumes().Create, in.Volumes...)
	for _, claim := range in.Claims {
		createAll(s, s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Create, claim)
	}
	createAll(s, s.client.StorageV1().CSINodes().Create, csiNodes...)
	static := s.setHabits(in, nodes)
	createAll(s, s.client.CoreV1().Nodes().Create, s.setDevices(in, nodes)...)
	for _, pod := range slices.Concat(in.Pods, static, missingDaemonPods(in, nodes)) {
		if pod.Spec.NodeName != "" && !slices.Contains(in.Habits.Preempted, pod.Name) {
			s.createBound(pod)
		}
	}
	s.catchUp()
	return homes
}

// setHabits has the nodes come up as their pools' do, and returns the static pods that are new.
func (s *stage) setHabits(in *scenario.Scenario, nodes []*corev1.Node) (static []*corev1.Pod) {
	spaces := slices.Clone(in.StorageCapacities)
	for _, node := range nodes {
		if pod := in.Boot(node); pod != nil && !slices.ContainsFunc(in.Pods, func(other *corev1.Pod) bool { return other.Name == pod.Name }) {
			static = append(static, pod)
		}
		if len(spaces) > 0 && !slices.ContainsFunc(spaces, func(space *storagev1.CSIStorageCapacity) bool { return space.Name == node.Name }) {
			spaces = append(spaces, scenario.SpaceOn(node.Name, in.Habits.Space))
		}
	}
	if len(spaces) == 0 {
		return static
	}
	everywhere := scenario.SpaceOn("everywhere", resource.MustParse("1Ti"))
	everywhere.StorageClassName, everywhere.NodeTopology = "zonal", &metav1.LabelSelector{}
	createAll(s, s.client.StorageV1().CSIStorageCapacities(metav1.NamespaceDefault).Create, append(spaces, everywhere)...)
	createAll(s, s.client.StorageV1().CSIDrivers().Create,
		&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: scenario.Driver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	return static
}

func (s *stage) nodesOf(in *scenario.Scenario, plan *binpack.Plan) ([]*corev1.Node, []*storagev1.CSINode, map[string]string) {
	packer, err := binpack.New(in.Catalog, in.Options()...)
	require.NoError(s.t, err)
	limits := map[string]map[string]int32{}
	for _, t := range in.Catalog.InstanceTypes {
		limits[t.Name] = t.VolumeLimits
	}
	nodes, csiNodes, assignments := slices.Clone(in.Settled), slices.Concat(in.CSINodes, in.LateCSINodes), slices.Clone(plan.Existing)
	for i, packing := range plan.Packings {
		for j, planned := range packing.Nodes {
			node, err := packer.Template(fmt.Sprintf("new-%d-%d", i, j), packing.NodeSpec)
			require.NoError(s.t, err)
			nodes, assignments = append(nodes, node), append(assignments, binpack.Assignment{Node: node.Name, Pods: planned.Pods})
			if len(limits[packing.InstanceType]) > 0 {
				csiNodes = append(csiNodes, scenario.CSINode(node.Name, limits[packing.InstanceType]))
			}
		}
	}
	homes := map[string]string{}
	for _, assignment := range assignments {
		for _, pod := range assignment.Pods {
			homes[pod] = assignment.Node
		}
	}
	return nodes, csiNodes, homes
}

// missingDaemonPods stands in for the DaemonSet controller.
func missingDaemonPods(in *scenario.Scenario, nodes []*corev1.Node) []*corev1.Pod {
	blocks := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	var missing []*corev1.Pod
	for _, set := range in.DaemonSets {
		for _, node := range nodes {
			pod := scenario.DaemonPod(set, node.Name)
			in.Admit(pod)
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
			selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
			_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, blocks, false)
			if selected && !repelled && !slices.ContainsFunc(in.Pods, func(other *corev1.Pod) bool { return other.Name == pod.Name }) {
				missing = append(missing, pod)
			}
		}
	}
	return missing
}

func (s *stage) needNamespace(namespace *corev1.Namespace) {
	if slices.Contains(s.namespaces, namespace.Name) {
		return
	}
	s.namespaces = append(s.namespaces, namespace.Name)
	if _, err := s.client.CoreV1().Namespaces().Create(s.t.Context(), namespace, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		require.NoError(s.t, err)
	}
}

func (s *stage) createPod(pod *corev1.Pod) *corev1.Pod {
	s.needNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}})
	pod = pod.DeepCopy()
	pod.OwnerReferences = nil // those made from manifests have no UID, and no filter reads them
	return createAll(s, s.client.CoreV1().Pods(pod.Namespace).Create, pod)
}

// createBound also writes what an API server drops from a new pod: its status and its deletion mark.
func (s *stage) createBound(pod *corev1.Pod) {
	created, pods := s.createPod(pod), s.client.CoreV1().Pods(pod.Namespace)
	if pod.Status.Phase != "" || len(pod.Status.ContainerStatuses) > 0 {
		created.Status.Phase, created.Status.ContainerStatuses = pod.Status.Phase, pod.Status.ContainerStatuses
		_, err := pods.UpdateStatus(s.t.Context(), created, metav1.UpdateOptions{})
		require.NoError(s.t, err)
	}
	if pod.DeletionTimestamp != nil {
		require.NoError(s.t, pods.Delete(s.t.Context(), pod.Name, *metav1.NewDeleteOptions(3600)))
	}
}

// catchUp returns once the scheduler knows all nodes and pods so far. Watches keep their order, so it is enough
// that it binds one more pod to one more node. That node has no labels, which hides both from topology rules.
func (s *stage) catchUp() {
	const name = "marker"
	createAll(s, s.client.CoreV1().Nodes().Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	})
	marker := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: name}}},
	}
	s.markDevices(marker)
	require.NoError(s.t, s.offer(marker, name, patience))
}

// clear removes all but the namespaces.
func (s *stage) clear() {
	type remover func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error
	core, storage := s.client.CoreV1(), s.client.StorageV1()
	var removers []remover
	for _, namespace := range s.namespaces {
		removers = append(removers, core.Pods(namespace).DeleteCollection, core.PersistentVolumeClaims(namespace).DeleteCollection)
	}
	removers = append(removers, core.Nodes().DeleteCollection, core.PersistentVolumes().DeleteCollection,
		storage.CSINodes().DeleteCollection, storage.StorageClasses().DeleteCollection,
		storage.CSIDrivers().DeleteCollection, storage.CSIStorageCapacities(metav1.NamespaceDefault).DeleteCollection)
	for _, remove := range removers {
		require.NoError(s.t, remove(s.t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	}
}

// createAll returns the last object as the API server stored it.
func createAll[T metav1.Object](s *stage, create func(context.Context, T, metav1.CreateOptions) (T, error), objects ...T) (last T) {
	for _, object := range objects {
		var err error
		last, err = create(s.t.Context(), object, metav1.CreateOptions{})
		require.NoError(s.t, err)
	}
	return last
}
