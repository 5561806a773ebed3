package sizing

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/history"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/recommend"
)

// ReadHistory reads saved replies from files, from the JSON files in folders, and for "-" from stdin.
func ReadHistory(paths []string, stdin io.Reader) (*history.History, error) {
	h := &history.History{}
	for _, path := range paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = lo.FilterMap(entries, func(e os.DirEntry, _ int) (string, bool) {
				return filepath.Join(path, e.Name()), !e.IsDir() && !strings.HasPrefix(e.Name(), ".") && strings.EqualFold(filepath.Ext(e.Name()), ".json")
			})
		}
		if len(files) == 0 {
			return nil, fmt.Errorf("%s: holds no .json file", path)
		}
		for _, file := range files {
			if _, err := readFileOrStdin(file, stdin, func(r io.Reader) (*history.History, error) { return h, h.Read(r) }); err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

// Play returns the simulation of a history under the input's rules. Its node groups may take any type, as they could under nodepack.
func (in *Input) Play(ctx context.Context, h *history.History) (simulate.Config, *history.Facts, error) {
	pools := recommend.Roles(in.Catalog, in.Pools, in.Request.Pods)
	for i, role := range pools {
		if given, found := lo.Find(in.Pools, func(p constraints.Pool) bool { return p.Name == role.Name && !p.NodeGroup }); found {
			pools[i] = given
		}
	}
	config := simulate.Config{Catalog: in.Catalog, Options: []binpack.Option{binpack.WithPools(pools...)}}
	packer, err := binpack.New(in.Catalog, binpack.WithPools(pools...), binpack.WithEffort(binpack.EffortFast))
	if err != nil {
		return config, nil, err
	}
	play, err := h.Play(in.Cluster, func(pod *corev1.Pod) bool {
		alone := cluster.On(pod, "")
		alone.Spec.Affinity = &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.Spec.Affinity).NodeAffinity}
		plan, err := packer.Pack(ctx, binpack.Request{Pods: []*corev1.Pod{alone}, DaemonSets: in.Request.DaemonSets})
		return err == nil && len(plan.Unschedulable) == 0
	})
	if err != nil {
		return config, nil, err
	}
	for _, w := range in.Doubts().Warnings {
		play.Warnings = append(play.Warnings, w.Message)
	}
	config.Day, config.Start = play.Day, play.From.Add(-play.Day.From.Duration())
	return config, &play.Facts, nil
}
