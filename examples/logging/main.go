// Logging packs 2,000 one-CPU pods onto the fewest nodes, and logs through a handler
// that adds the program's own attributes to each of the library's records.
//
//	go run ./examples/logging
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	handler := slog.NewTextHandler(out, nil).WithAttrs([]slog.Attr{slog.String("commit", commit()), slog.String("provisioner", "default")})
	pool := constraints.Pool{Name: "default", Requirements: []constraints.Requirement{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"us-east-1c"}},
		{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64"}},
		{Key: "karpenter.k8s.aws/instance-category", Operator: corev1.NodeSelectorOpIn, Values: []string{"c", "m", "r"}},
	}}
	packer, err := binpack.New(catalog(), binpack.WithPools(pool), binpack.WithObjective(binpack.ObjectiveNodes), binpack.WithLogHandler(handler))
	if err != nil {
		return err
	}
	_, err = packer.Pack(ctx, binpack.Request{Pods: pods(2000)})
	return err
}

// catalog is the built-in one, with only two types above 96 cores.
func catalog() *instancetype.Catalog {
	catalog := instancetype.Builtin()
	catalog.InstanceTypes = slices.DeleteFunc(catalog.InstanceTypes, func(t instancetype.InstanceType) bool {
		return t.Capacity.Cpu().Value() > 96 && t.Name != "c6i.32xlarge" && t.Name != "m6i.32xlarge"
	})
	return catalog
}

func pods(n int) []*corev1.Pod {
	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("inflate-", i)},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name:      "pause",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
			}}},
		}
	}
	return pods
}

// commit returns the revision that go build stamps into a program. go run does so only with -buildvcs.
func commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%.7s", setting.Value)
			}
		}
	}
	return "unknown"
}
