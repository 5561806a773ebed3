// Package controlplane runs a real Kubernetes control plane on loopback, for tests and demonstrations.
//
// The programs are taken from the folder that KUBEBUILDER_ASSETS names. To get them:
//
//	micromamba create -p DIR -c conda-forge kubernetes-server etcd
//	export KUBEBUILDER_ASSETS=DIR/bin
//
// There are no kubelets: nodes are plain objects, and a bound pod stays Pending until someone writes its status.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	assetsVariable = "KUBEBUILDER_ASSETS"
	loopback       = "127.0.0.1"
	startTimeout   = 3 * time.Minute
	// unthrottled is a request rate that no client here reaches.
	unthrottled = 5000
)

// ErrNotInstalled is wrapped in the error of [Start] when a program cannot be found.
var ErrNotInstalled = errors.New("the control plane's programs are not installed")

// Options say what runs beside etcd and kube-apiserver.
type Options struct {
	// Scheduler starts kube-scheduler.
	Scheduler bool
	// SchedulerConfig is a KubeSchedulerConfiguration in YAML, and implies Scheduler.
	// Its apiVersion, kind, clientConnection and leaderElection are filled in.
	SchedulerConfig string
	// ControllerManager starts kube-controller-manager.
	ControllerManager bool
	// ControllerManagerFlags are added to its command line, such as "--controllers=*,-node-lifecycle-controller".
	ControllerManagerFlags []string
	// DisableAdmission names admission plugins to turn off. ServiceAccount is always off,
	// so that pods can be created without a controller manager.
	DisableAdmission []string
	// FeatureGates is given to every program, as in "DRAExtendedResource=true".
	FeatureGates string
	// RuntimeConfig turns APIs on, as in "resource.k8s.io/v1alpha3=true".
	RuntimeConfig string
}

// A ControlPlane is a set of running programs.
type ControlPlane struct {
	// Config and Client have an administrator's rights and no rate limit.
	Config *rest.Config
	Client kubernetes.Interface
	// Kubeconfig is the path of a file with the same rights.
	Kubeconfig string
	// Dir holds each program's log, as in kube-scheduler.log. Stop removes it.
	Dir string

	assets      string
	gates       string
	environment *envtest.Environment
	logs        []*os.File
	components  []*component
}

// Start runs the programs and returns once all are healthy. The context bounds only the wait: call Stop to end them.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	options.Scheduler = options.Scheduler || options.SchedulerConfig != ""
	assets, err := findPrograms(options)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "controlplane-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), assets: assets, gates: options.FeatureGates}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	err = c.startAPIServer(options.DisableAdmission, options.RuntimeConfig)
	if err == nil && options.Scheduler {
		err = c.startScheduler(ctx, options.SchedulerConfig)
	}
	if err == nil && options.ControllerManager {
		err = c.startControllerManager(ctx, options.ControllerManagerFlags)
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// ForTest starts a control plane that stops when the test ends. Without the programs it skips the test.
func ForTest(t testing.TB, options Options) *ControlPlane {
	t.Helper()
	c, err := Start(t.Context(), options)
	if errors.Is(err, ErrNotInstalled) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Stop ends the programs and removes their files. It reports any that had ended by itself.
func (c *ControlPlane) Stop() error {
	var errs []error
	for _, component := range c.components {
		errs = append(errs, component.stop())
	}
	if c.environment != nil {
		errs = append(errs, c.environment.Stop())
	}
	for _, log := range c.logs {
		errs = append(errs, log.Close())
	}
	c.components, c.environment, c.logs = nil, nil, nil
	return errors.Join(append(errs, os.RemoveAll(c.Dir))...)
}

func findPrograms(options Options) (string, error) {
	assets := os.Getenv(assetsVariable)
	if assets == "" {
		return "", fmt.Errorf("%w: set %s to the bin folder made by `micromamba create -p DIR -c conda-forge kubernetes-server etcd`",
			ErrNotInstalled, assetsVariable)
	}
	programs := []string{"etcd", "kube-apiserver"}
	if options.Scheduler {
		programs = append(programs, "kube-scheduler")
	}
	if options.ControllerManager {
		programs = append(programs, "kube-controller-manager")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(filepath.Join(assets, program)); err != nil {
			return "", fmt.Errorf("%w: %s: %w", ErrNotInstalled, assetsVariable, err)
		}
	}
	return assets, nil
}

func (c *ControlPlane) startAPIServer(disabledAdmission []string, runtimeConfig string) error {
	// Without a logger, controller-runtime prints a stack trace. One that the caller has set stays.
	runtimelog.SetLogger(logr.Discard())
	etcdLog, err := c.createLog("etcd")
	if err != nil {
		return err
	}
	serverLog, err := c.createLog("kube-apiserver")
	if err != nil {
		return err
	}
	server := &envtest.APIServer{Path: filepath.Join(c.assets, "kube-apiserver"), Out: serverLog, Err: serverLog}
	server.Configure().
		Set("advertise-address", loopback).
		Set("endpoint-reconciler-type", "none"). // an Endpoints object may not hold a loopback address
		Set("feature-gates", c.gates).
		Set("runtime-config", runtimeConfig).
		Set("enable-priority-and-fairness", "false").
		Set("disable-admission-plugins", strings.Join(append([]string{"ServiceAccount"}, disabledAdmission...), ","))
	environment := &envtest.Environment{
		ControlPlane: envtest.ControlPlane{
			APIServer: server,
			Etcd:      &envtest.Etcd{Path: filepath.Join(c.assets, "etcd"), Out: etcdLog, Err: etcdLog},
		},
		UseExistingCluster:       new(false), // whatever USE_EXISTING_CLUSTER says
		ControlPlaneStartTimeout: startTimeout,
		ControlPlaneStopTimeout:  startTimeout,
	}
	config, err := environment.Start()
	if err != nil {
		return fmt.Errorf("starting etcd and kube-apiserver: %w\n%s\n%s", err, tail(etcdLog.Name()), tail(serverLog.Name()))
	}
	c.environment = environment

	c.Config = rest.CopyConfig(config)
	c.Config.QPS = -1
	// Config stays on JSON, which custom resources need.
	typed := rest.CopyConfig(c.Config)
	typed.ContentType = "application/vnd.kubernetes.protobuf"
	if c.Client, err = kubernetes.NewForConfig(typed); err != nil {
		return err
	}
	return os.WriteFile(c.Kubeconfig, environment.KubeConfig, 0o600)
}

func (c *ControlPlane) createLog(program string) (*os.File, error) {
	log, err := os.Create(filepath.Join(c.Dir, program+".log"))
	if err == nil {
		c.logs = append(c.logs, log)
	}
	return log, err
}

// tail returns the end of a log, where a program says why it gave up.
func tail(path string) string {
	const length = 2000
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-length):])
}
