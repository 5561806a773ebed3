// Command provisioner runs the provisioning loop on a simulated cluster, in virtual time.
// It shows a good round, a failed one and the round that makes up for it, and then exits.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := simulate.New(simulate.Config{
		Catalog: instancetype.Builtin(),
		Options: []binpack.Option{binpack.WithMaxOptions(3)},
		Day: simulate.Day{
			Until:     240,
			Workloads: []simulate.Workload{deployment("web", "1"), deployment("search", "4")},
			Events: []simulate.Event{
				{At: 0, Workload: "web", Replicas: new(200)},
				{At: 120, Workload: "search", Replicas: new(15)},
			},
		},
	})
	if err != nil {
		return err
	}
	loop := cluster.Loop(simulate.Steered)
	loop.LogHandler = slog.NewTextHandler(out, nil)
	// The second batch ends a second after its pods come, and the loop tries again a second later.
	loop.Cluster = throttled{Cluster: cluster, from: cluster.Now().Add(120 * time.Second), until: cluster.Now().Add(122 * time.Second)}
	_, err = cluster.Play(ctx, loop)
	return err
}

func deployment(name, cpu string) simulate.Workload {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("1Gi")}
	workload := simulate.Workload{Name: name}
	workload.Template.Spec.Containers = []corev1.Container{{Name: name, Resources: corev1.ResourceRequirements{Requests: requests}}}
	return workload
}

// A throttled cluster refuses launches for a while.
type throttled struct {
	*simulate.Cluster
	from, until time.Time
}

func (t throttled) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	if now := t.Now(); now.After(t.from) && now.Before(t.until) {
		return nil, errors.New("request limit exceeded")
	}
	return t.Cluster.Launch(ctx, packing)
}
