package controlplane

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// A component is kube-scheduler or kube-controller-manager.
type component struct {
	name, log string
	command   *exec.Cmd
	ended     chan struct{}
}

func (c *ControlPlane) startScheduler(ctx context.Context, given string) error {
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(given), &config); err != nil {
		return fmt.Errorf("SchedulerConfig: %w", err)
	}
	config["apiVersion"] = "kubescheduler.config.k8s.io/v1"
	config["kind"] = "KubeSchedulerConfiguration"
	config["clientConnection"] = map[string]any{"kubeconfig": c.Kubeconfig, "qps": unthrottled, "burst": unthrottled}
	config["leaderElection"] = map[string]any{"leaderElect": false}
	text, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	path := filepath.Join(c.Dir, "kube-scheduler.yaml")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return err
	}
	return c.run(ctx, "kube-scheduler", "/readyz", "--config="+path)
}

func (c *ControlPlane) startControllerManager(ctx context.Context, flags []string) error {
	rate := strconv.Itoa(unthrottled)
	return c.run(ctx, "kube-controller-manager", "/healthz", append([]string{
		"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--kube-api-qps=" + rate, "--kube-api-burst=" + rate,
		"--flex-volume-plugin-dir=" + filepath.Join(c.Dir, "flex"), // the default is created under /usr
	}, flags...)...)
}

// run starts a program and waits until it answers on healthPath.
func (c *ControlPlane) run(ctx context.Context, name, healthPath string, flags ...string) error {
	port, err := freePort(ctx)
	if err != nil {
		return err
	}
	log, err := c.createLog(name)
	if err != nil {
		return err
	}
	flags = append(flags, "--bind-address="+loopback, "--secure-port="+port, "--cert-dir="+c.Dir)
	if c.gates != "" {
		flags = append(flags, "--feature-gates="+c.gates)
	}
	command := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(c.assets, name), flags...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	started := &component{name: name, log: log.Name(), command: command, ended: make(chan struct{})}
	c.components = append(c.components, started)
	go func() {
		_ = command.Wait() // stop reads the outcome from ProcessState
		close(started.ended)
	}()

	url := "https://" + net.JoinHostPort(loopback, port) + healthPath
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		if started.hasEnded() {
			return false, os.ErrProcessDone
		}
		return healthy(ctx, url, filepath.Join(c.Dir, name+".crt")), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", name, err)
	}
	return nil
}

func (c *component) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *component) stop() error {
	// Ctrl-C in a terminal reaches the whole process group, so an end without complaint is no fault.
	if c.hasEnded() && !c.command.ProcessState.Success() {
		return fmt.Errorf("%s ended by itself (%s):\n%s", c.name, c.command.ProcessState, tail(c.log))
	}
	_ = c.command.Process.Kill() // fails only if it has ended
	<-c.ended
	return nil
}

// healthy asks a program that serves with the self-signed certificate, which it writes as it starts.
func healthy(ctx context.Context, url, certificate string) bool {
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: certificate}})
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	return response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	if err != nil {
		return "", err
	}
	return port, listener.Close()
}
