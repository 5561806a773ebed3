package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/nodepack/nodepack/binpack"
)

// These annotations on a node stand in for a real cloud's health checks, image releases and notices.
const (
	// MustGoAnnotation has a node replaced whatever it costs, if its value is "true".
	MustGoAnnotation = "nodepack/must-go"
	// OutdatedAnnotation has a node replaced gently, if its value is "true". The oldest goes first.
	OutdatedAnnotation = "nodepack/outdated"
	// DeadlineAnnotation says when a node will be gone, as in "2030-01-02T15:04:05Z".
	DeadlineAnnotation = "nodepack/deadline"
)

// listInterval spares the cloud's API, which unlike the cluster cannot be watched.
const listInterval = 10 * time.Second

// A cluster implements [provision.Cluster] and the loop's hooks.
type cluster struct {
	Config
	informers  informers.SharedInformerFactory
	hasDevices bool

	instances []binpack.Launch
	listed    time.Time
}

// watch starts the informers, and returns when they are full or the context has ended.
func (c *cluster) watch(ctx context.Context, changed func()) error {
	core, apps, storage := c.informers.Core().V1(), c.informers.Apps().V1(), c.informers.Storage().V1()
	devices, err := c.deviceInformers(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	for _, informer := range append(devices,
		core.Pods().Informer(), core.Nodes().Informer(), core.Namespaces().Informer(),
		core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer(),
		storage.StorageClasses().Informer(), storage.CSINodes().Informer(),
		apps.DaemonSets().Informer(), apps.ReplicaSets().Informer(), apps.StatefulSets().Informer(),
		apps.Deployments().Informer(), c.informers.Batch().V1().Jobs().Informer(),
		c.informers.Policy().V1().PodDisruptionBudgets().Informer(),
	) {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(any, any) { changed() },
			DeleteFunc: func(any) { changed() },
		})
		if err != nil {
			return err
		}
	}
	c.informers.Start(ctx.Done())
	c.informers.WaitForCacheSync(ctx.Done())
	return nil
}

func (c *cluster) State(ctx context.Context) (binpack.Request, error) {
	if time.Since(c.listed) > listInterval {
		instances, err := c.Cloud.Instances(ctx)
		if err != nil {
			return binpack.Request{}, fmt.Errorf("listing instances: %w", err)
		}
		c.instances, c.listed = instances, time.Now()
	}

	core, apps, storage := c.informers.Core().V1(), c.informers.Apps().V1(), c.informers.Storage().V1()
	var err error
	req := binpack.Request{
		Launching:      c.instances,
		Pods:           all(core.Pods().Lister(), &err),
		Nodes:          all(core.Nodes().Lister(), &err),
		DaemonSets:     all(apps.DaemonSets().Lister(), &err),
		ReplicaSets:    all(apps.ReplicaSets().Lister(), &err),
		StatefulSets:   all(apps.StatefulSets().Lister(), &err),
		Deployments:    all(apps.Deployments().Lister(), &err),
		Jobs:           all(c.informers.Batch().V1().Jobs().Lister(), &err),
		Namespaces:     all(core.Namespaces().Lister(), &err),
		Claims:         all(core.PersistentVolumeClaims().Lister(), &err),
		Volumes:        all(core.PersistentVolumes().Lister(), &err),
		StorageClasses: all(storage.StorageClasses().Lister(), &err),
		CSINodes:       all(storage.CSINodes().Lister(), &err),
	}
	c.addDevices(&req, &err)
	return req, err
}

func (c *cluster) disruption(context.Context) (binpack.Disruption, error) {
	var err error
	disruption := binpack.Disruption{
		Budgets:         all(c.informers.Policy().V1().PodDisruptionBudgets().Lister(), &err),
		MaxNodesPerStep: c.MaxNodesPerStep,
		MinSaving:       c.MinSaving,
	}
	nodes := all(c.informers.Core().V1().Nodes().Lister(), &err)
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, node := range nodes {
		if node.Annotations[OutdatedAnnotation] == "true" {
			disruption.Outdated = append(disruption.Outdated, node.Name)
		}
		if node.Annotations[MustGoAnnotation] == "true" {
			disruption.MustGo = append(disruption.MustGo, node.Name)
		}
	}
	return disruption, err
}

func (c *cluster) deadlines(context.Context) (map[string]time.Time, error) {
	var errs error
	deadlines := map[string]time.Time{}
	for _, node := range all(c.informers.Core().V1().Nodes().Lister(), &errs) {
		if value, given := node.Annotations[DeadlineAnnotation]; given {
			if deadline, err := time.Parse(time.RFC3339, value); err == nil {
				deadlines[node.Name] = deadline
			} else {
				errs = errors.Join(errs, fmt.Errorf("node %s: annotation %s: %w", node.Name, DeadlineAnnotation, err))
			}
		}
	}
	return deadlines, errs
}

type lister[T any] interface {
	List(labels.Selector) ([]T, error)
}

// all returns a lister's objects, and joins any error to errs.
func all[T any](l lister[T], errs *error) []T {
	objects, err := l.List(labels.Everything())
	*errs = errors.Join(*errs, err)
	return objects
}
