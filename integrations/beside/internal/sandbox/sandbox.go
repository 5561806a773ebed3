// Package sandbox runs a real control plane with Karpenter's own controllers and its kwok provider, all on loopback,
// to test the controller and to look at it.
package sandbox

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/pkg/apis"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/beside"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/integrations/controlplane"
	"github.com/nodepack/nodepack/integrations/kubeact"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

//go:embed cluster.yaml
var poolAndClass []byte

// bootingTaint is the pool's startup taint.
var bootingTaint = corev1.Taint{Key: "example.com/booting", Effect: corev1.TaintEffectNoSchedule}

// A Sandbox is a cluster that Karpenter runs. It has the NodePool "default", the Deployment "inflate" of no pods yet,
// and the controller's rights for shadow mode. Karpenter's log is karpenter.log in Dir.
type Sandbox struct {
	*controlplane.ControlPlane
	// Objects has an administrator's rights.
	Objects client.Client
	// CatalogFile lists what the provider sells.
	CatalogFile string
	// Booting, while it is set, keeps new nodes from becoming ready.
	Booting atomic.Bool

	provider *provider
	log      *os.File
	stop     context.CancelFunc
	running  errgroup.Group
}

// Start returns once the control plane is up. The context bounds only the wait: call Stop to end it all.
func Start(ctx context.Context) (*Sandbox, error) {
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Scheduler: true, ControllerManager: true,
		ControllerManagerFlags: []string{simcloud.NoHeartbeats, "--node-startup-grace-period=8760h"},
	})
	if err != nil {
		return nil, err
	}
	catalog := smallCatalog()
	s := &Sandbox{ControlPlane: plane, CatalogFile: filepath.Join(plane.Dir, "catalog.json"), provider: &provider{types: providersTypes(catalog)}}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	if s.stop, err = stop, s.fill(ctx, catalog); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	s.running.Go(func() error { return runKarpenter(running, plane.Config, s.provider, slog.NewTextHandler(s.log, nil)) })
	s.running.Go(func() error { return (&simcloud.Machines{Client: plane.Client}).Run(running) }) // It runs the pods.
	s.running.Go(func() error {
		wait.UntilWithContext(running, s.bootNodes, 300*time.Millisecond)
		return nil
	})
	return s, nil
}

// smallCatalog keeps only the labels that Karpenter knows without its AWS provider.
func smallCatalog() *instancetype.Catalog {
	catalog := instancetype.Builtin().Select(lo.Must(labels.Parse(
		"karpenter.k8s.aws/instance-family in (c5a, c6i, m5a), karpenter.k8s.aws/instance-cpu < 33")))
	catalog.DefaultPools = nil
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		t.Labels = lo.PickByKeys(t.Labels, []string{corev1.LabelArchStable, corev1.LabelOSStable})
	}
	return catalog
}

func (s *Sandbox) fill(ctx context.Context, catalog *instancetype.Catalog) (err error) {
	var text bytes.Buffer
	if err = errors.Join(catalog.Write(&text), os.WriteFile(s.CatalogFile, text.Bytes(), 0o600)); err != nil {
		return err
	}
	if s.log, err = os.Create(filepath.Join(s.Dir, "karpenter.log")); err != nil {
		return err
	}
	for _, kinds := range []envtest.CRDInstallOptions{{CRDs: apis.CRDs}, {CRDs: kwokapis.CRDs}} {
		kinds.MaxTime, kinds.CRDs = 3*time.Minute, slices.Clone(kinds.CRDs)
		for i, shared := range kinds.CRDs {
			kinds.CRDs[i] = shared.DeepCopy() // installing writes to it
		}
		if _, err = envtest.InstallCRDs(s.Config, kinds); err != nil {
			return err
		}
	}
	if s.Objects, err = client.New(s.Config, client.Options{}); err != nil {
		return err
	}
	return errors.Join(s.Apply(ctx, poolAndClass), s.Apply(ctx, deploy.Shadow), s.Objects.Create(ctx, simcloud.Inflate(0)))
}

// Apply creates a manifest's objects. A Deployment or a CronJob is only checked, since no kubelet could run it.
func (s *Sandbox) Apply(ctx context.Context, manifest []byte) error {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		options := []client.CreateOption{client.FieldValidation(metav1.FieldValidationStrict)}
		if object.GetKind() == "Deployment" || object.GetKind() == "CronJob" {
			options = append(options, client.DryRunAll)
		}
		if err := s.Objects.Create(ctx, object, options...); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// Controller returns the configuration of a shadow replica that has the rights of the manifests' service account, and no more.
func (s *Sandbox) Controller() beside.Config {
	kube := rest.CopyConfig(s.Config)
	kube.Impersonate.UserName = "system:serviceaccount:nodepack:nodepack"
	return beside.Config{Kube: kube, Namespace: "nodepack", CatalogFile: s.CatalogFile}
}

// SellOut makes each launch that is tied to one of these zones fail for lack of capacity. Other zones have it again.
func (s *Sandbox) SellOut(zones ...string) {
	s.provider.mutex.Lock()
	defer s.provider.mutex.Unlock()
	s.provider.soldOut = zones
}

// bootNodes does for the provider's Nodes what a kubelet and a network agent would. What fails is tried the next time.
func (s *Sandbox) bootNodes(ctx context.Context) {
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil || s.Booting.Load() {
		return
	}
	for i := range nodes.Items {
		node, now := &nodes.Items[i], metav1.Now()
		if cluster.NodeReady(node) {
			if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&bootingTaint) }) {
				_ = kubeact.Hooks{Client: s.Client}.Taint(ctx, node.Name, bootingTaint, false)
			}
			continue
		}
		node.Status.Conditions = []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now,
		}}
		// The provider gives the claim's requests as capacity, which would undercount against limits.
		for _, t := range s.provider.types {
			if t.Name == node.Labels[corev1.LabelInstanceTypeStable] {
				node.Status.Capacity = t.Capacity
			}
		}
		_, _ = s.Client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	}
}

// Stop ends everything, and removes its files.
func (s *Sandbox) Stop() error {
	s.stop()
	err := s.running.Wait()
	if s.log != nil {
		err = errors.Join(err, s.log.Close())
	}
	return errors.Join(err, s.ControlPlane.Stop())
}
