// Package autoscalertest runs the autoscaler on a real control plane and a simulated cloud, for tests.
//
//	c := autoscalertest.Start(t, catalog, options...)
//	c.Create(deployments, daemonSets)
//	c.RunAutoscaler(c.Autoscaler)
//	c.AwaitRunning(pods)
package autoscalertest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/controlplane"
)

// A wait fails when nothing has moved for stallLimit, so that a slow machine does not fail it.
// waitLimit ends one that goes round in circles.
const (
	stallLimit = 3 * time.Minute
	waitLimit  = 30 * time.Minute
)

// A Cluster is a control plane with simulated machines. It ends with its test.
type Cluster struct {
	*controlplane.ControlPlane
	// Autoscaler is ready to pass to RunAutoscaler: unsteered, not consolidating, on Cloud, and logging to Log.
	Autoscaler autoscaler.Config
	Cloud      *simcloud.Cloud
	Log        *Log
	// Informers has pods and nodes running.
	Informers informers.SharedInformerFactory

	t     *testing.T
	mutex sync.Mutex
	boot  func() time.Duration
}

// Start starts an empty cluster, or skips the test if the control plane's programs are missing.
func Start(t *testing.T, catalog *instancetype.Catalog, options ...binpack.Option) *Cluster {
	t.Helper()
	plane := controlplane.ForTest(t, controlplane.Options{
		Scheduler: true, ControllerManager: true, ControllerManagerFlags: []string{simcloud.NoHeartbeats},
	})
	packer, err := binpack.New(catalog, options...)
	require.NoError(t, err)
	c := &Cluster{
		ControlPlane: plane, t: t, Log: &Log{},
		Cloud:     &simcloud.Cloud{Client: plane.Client, Packer: packer},
		Informers: informers.NewSharedInformerFactory(plane.Client, 0),
		boot:      func() time.Duration { return time.Second },
	}
	c.Autoscaler = autoscaler.Config{
		Client: plane.Client, Cloud: c.Cloud, Catalog: catalog, Options: options, LogHandler: c.Log.Handler(),
		ConsolidateEvery: 2 * time.Second,
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the autoscaler's log ends:\n%s", c.Log.tail())
		}
	})

	c.Informers.Core().V1().Pods().Informer()
	c.Informers.Core().V1().Nodes().Informer()
	c.Informers.Start(t.Context().Done())
	t.Cleanup(c.Informers.Shutdown)
	c.Informers.WaitForCacheSync(t.Context().Done())

	machines := &simcloud.Machines{Client: plane.Client, Boot: func() time.Duration {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		return c.boot()
	}}
	c.background(machines.Run)
	return c
}

// SetBoot says how long each node from now on takes to become ready; at first it is a second.
// To have all become ready together, return the time until a fixed moment.
func (c *Cluster) SetBoot(boot func() time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.boot = boot
}

// RunAutoscaler runs an autoscaler until stop is called or the test ends.
func (c *Cluster) RunAutoscaler(config autoscaler.Config) (stop func()) {
	return c.background(func(ctx context.Context) error { return autoscaler.Run(ctx, config) })
}

func (c *Cluster) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(c.t, run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(stop)
	return stop
}

// Create makes the workloads and waits for the Deployments' pods to exist.
// An autoscaler that starts afterwards gets them all in one batch.
func (c *Cluster) Create(deployments []*appsv1.Deployment, daemonSets []*appsv1.DaemonSet) {
	c.t.Helper()
	apps := c.Client.AppsV1()
	for _, daemonSet := range daemonSets {
		_, err := apps.DaemonSets(daemonSet.Namespace).Create(c.t.Context(), daemonSet, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	want := len(c.Pods())
	for _, deployment := range deployments {
		created, err := apps.Deployments(deployment.Namespace).Create(c.t.Context(), deployment, metav1.CreateOptions{})
		require.NoError(c.t, err)
		want += int(*created.Spec.Replicas)
	}
	c.Await("the pods to be created", func() bool { return len(c.Pods()) == want })
}

// Await polls until done is true, and fails the test if the cluster stalls.
func (c *Cluster) Await(what string, done func() bool) {
	c.t.Helper()
	var last [3]int
	for began, moved := time.Now(), time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if now := c.progress(); now != last {
			last, moved = now, time.Now()
		}
		if time.Since(moved) > stallLimit || time.Since(began) > waitLimit {
			c.t.Fatalf("gave up waiting for %s, with %d nodes and %d of %d pods pending", what, len(c.Nodes()), len(c.Pending()), len(c.Pods()))
		}
	}
}

// progress counts pods, pending pods and ready pods.
func (c *Cluster) progress() (counts [3]int) {
	for _, pod := range c.allPods() {
		counts[0]++
		if pod.Spec.NodeName == "" {
			counts[1]++
		} else if IsReady(pod) {
			counts[2]++
		}
	}
	return counts
}

// AwaitRunning waits until there are just so many pods beside the DaemonSets', all run, and no round is open.
func (c *Cluster) AwaitRunning(pods int) {
	c.t.Helper()
	c.Await("the pods to run", func() bool {
		all := c.Pods()
		return len(all) == pods && !slices.ContainsFunc(all, func(pod *corev1.Pod) bool { return !IsReady(pod) }) && c.Log.IsIdle()
	})
}

// AwaitStill waits until no round has been open, and neither the log nor the number of pending pods has changed, for so long.
func (c *Cluster) AwaitStill(still time.Duration) {
	c.t.Helper()
	var last [2]int
	since := time.Now()
	c.Await("the cluster to be still", func() bool {
		if now := [2]int{len(c.Log.Records()), len(c.Pending())}; now != last || !c.Log.IsIdle() {
			last, since = now, time.Now()
		}
		return time.Since(since) >= still
	})
}

// Pods returns the pods that are not a DaemonSet's.
func (c *Cluster) Pods() []*corev1.Pod {
	return slices.DeleteFunc(c.allPods(), func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod)
		return owner != nil && owner.Kind == "DaemonSet"
	})
}

// Pending returns those of Pods that are not bound.
func (c *Cluster) Pending() []*corev1.Pod {
	return slices.DeleteFunc(c.Pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

func (c *Cluster) allPods() []*corev1.Pod {
	pods, err := c.Informers.Core().V1().Pods().Lister().List(labels.Everything())
	require.NoError(c.t, err)
	return pods
}

// Nodes returns the registered nodes.
func (c *Cluster) Nodes() []*corev1.Node {
	nodes, err := c.Informers.Core().V1().Nodes().Lister().List(labels.Everything())
	require.NoError(c.t, err)
	return nodes
}

// Instances returns what the cloud bills for, registered or not.
func (c *Cluster) Instances() []binpack.Launch {
	instances, err := c.Cloud.Instances(c.t.Context())
	require.NoError(c.t, err)
	return instances
}

// Cost returns the hourly price of the cloud's instances.
func (c *Cluster) Cost() float64 {
	prices := map[binpack.OfferingKey]float64{}
	for _, instanceType := range c.Autoscaler.Catalog.InstanceTypes {
		for _, offering := range instanceType.Offerings {
			prices[binpack.OfferingKey{InstanceType: instanceType.Name, Zone: offering.Zone, CapacityType: offering.CapacityType}] = offering.Price
		}
	}
	cost := 0.0
	for _, instance := range c.Instances() {
		require.Contains(c.t, prices, instance.OfferingKey)
		cost += prices[instance.OfferingKey]
	}
	return cost
}

// CPU returns the cores that pods request.
func CPU(pods []*corev1.Pod) float64 {
	cores := 0.0
	for _, pod := range pods {
		requests := constraints.PodRequests(pod)
		cores += requests.Cpu().AsApproximateFloat64()
	}
	return cores
}

// IsReady reports whether a pod is ready and is not being deleted, which is what a budget counts.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
