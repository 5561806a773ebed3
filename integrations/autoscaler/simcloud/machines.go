package simcloud

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodepack/nodepack/integrations/kubeact"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// NoHeartbeats is the flag that kube-controller-manager needs, since simulated nodes send none.
const NoHeartbeats = "--node-monitor-grace-period=8760h"

const (
	workers = 4
	// bootTimeAnnotation says when a node is to become ready.
	bootTimeAnnotation = "nodepack/simulated-boot-time"
)

// Machines does what the instances' kubelets and a cloud controller would. It registers a Node for each instance
// and makes it ready, runs and ends the pods that are bound to it, and deletes the Node when the instance is gone.
type Machines struct {
	Client kubernetes.Interface
	// Boot, if set, says how long each node takes from registering to being ready. It may be called concurrently.
	Boot func() time.Duration

	instances listers.ConfigMapNamespaceLister
	nodes     listers.NodeLister
	pods      listers.PodLister
	// queue holds pods and, without a namespace, nodes.
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// Run works until the context ends.
func (m *Machines) Run(ctx context.Context) error {
	m.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](20*time.Millisecond, time.Second))
	defer m.queue.ShutDown()
	objects := informers.NewSharedInformerFactory(m.Client, 0)
	cloud := informers.NewSharedInformerFactoryWithOptions(m.Client, 0, informers.WithNamespace(namespace),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = instanceLabel }))
	instances, nodes, pods := cloud.Core().V1().ConfigMaps(), objects.Core().V1().Nodes(), objects.Core().V1().Pods()
	m.instances, m.nodes, m.pods = instances.Lister().ConfigMaps(namespace), nodes.Lister(), pods.Lister()

	addNode := func(name cache.ObjectName) { m.queue.Add(cache.ObjectName{Name: name.Name}) }
	err := errors.Join(onChange(instances.Informer(), addNode), onChange(nodes.Informer(), addNode), onChange(pods.Informer(), m.queue.Add))
	if err != nil {
		return err
	}
	for _, factory := range []informers.SharedInformerFactory{cloud, objects} {
		factory.Start(ctx.Done())
		defer factory.Shutdown()
		factory.WaitForCacheSync(ctx.Done())
	}

	var working sync.WaitGroup
	for range workers {
		working.Go(func() { m.work(ctx) })
	}
	<-ctx.Done()
	m.queue.ShutDown()
	working.Wait()
	return nil
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) error {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle,
	})
	return err
}

func (m *Machines) work(ctx context.Context) {
	for {
		name, closed := m.queue.Get()
		if closed {
			return
		}
		update := m.updatePod
		if name.Namespace == "" {
			update = m.updateNode
		}
		if kubeact.UnlessGone(update(ctx, name)) == nil {
			m.queue.Forget(name)
		} else {
			m.queue.AddRateLimited(name)
		}
		m.queue.Done(name)
	}
}

func (m *Machines) updateNode(ctx context.Context, name cache.ObjectName) error {
	nodes := m.Client.CoreV1().Nodes()
	// A lister's only error is that it has no such object.
	record, _ := m.instances.Get(name.Name)
	node, _ := m.nodes.Get(name.Name)
	switch {
	case record == nil && node != nil && strings.HasPrefix(node.Spec.ProviderID, providerPrefix):
		return nodes.Delete(ctx, name.Name, metav1.DeleteOptions{})
	case record == nil || node != nil && cluster.NodeReady(node):
		return nil
	case node == nil:
		return m.register(ctx, name.Name)
	}

	bootTime, err := time.Parse(time.RFC3339Nano, node.Annotations[bootTimeAnnotation])
	if err == nil && time.Now().Before(bootTime) {
		m.queue.AddAfter(name, time.Until(bootTime))
		return nil
	}
	_, err = nodes.UpdateStatus(ctx, withReady(node, corev1.ConditionTrue), metav1.UpdateOptions{})
	return err
}

func (m *Machines) register(ctx context.Context, name string) error {
	// The cache may still hold an instance that was terminated together with its Node.
	record, err := m.Client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	found, err := decode(record)
	if err != nil {
		return err
	}
	node := withReady(found.Node, corev1.ConditionFalse)
	if m.Boot != nil {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, bootTimeAnnotation, time.Now().Add(m.Boot()).Format(time.RFC3339Nano))
	}
	_, err = m.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

func (m *Machines) updatePod(ctx context.Context, name cache.ObjectName) error {
	pod, err := m.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || pod.Spec.NodeName == "" {
		return err
	}
	pods := m.Client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	}
	isReadyCondition := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }
	i := slices.IndexFunc(pod.Status.Conditions, isReadyCondition)
	if i >= 0 && pod.Status.Conditions[i].Status == corev1.ConditionTrue ||
		cluster.Finished(pod) {
		return nil
	}
	if node, _ := m.nodes.Get(pod.Spec.NodeName); node == nil || !cluster.NodeReady(node) {
		return errors.New("the pod's node is not ready")
	}

	if left := time.Until(readyAt(pod)); left > 0 {
		m.queue.AddAfter(name, left)
		return nil
	}
	pod, now := pod.DeepCopy(), metav1.Now()
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &now
	pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, isReadyCondition),
		corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now})
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// readyAt is when a bound pod's readiness probes first pass.
func readyAt(pod *corev1.Pod) time.Time {
	var delay int32
	for _, container := range pod.Spec.Containers {
		delay = max(delay, lo.FromPtr(container.ReadinessProbe).InitialDelaySeconds)
	}
	bound, _ := lo.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	return bound.LastTransitionTime.Add(time.Duration(delay) * time.Second)
}

func withReady(node *corev1.Node, status corev1.ConditionStatus) *corev1.Node {
	node, now := node.DeepCopy(), metav1.Now()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastHeartbeatTime: now, LastTransitionTime: now}}
	return node
}
