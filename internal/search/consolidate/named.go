package consolidate

import (
	"context"
	"slices"
)

// This file replaces the nodes that the caller names, whatever that costs.

// outdatedOneIn gives the share of a pool's nodes that one step replaces if the pool has no budgets. It is Karpenter's default.
const outdatedOneIn = 10

func (h *host) isNamed() bool { return h.mustGo || h.outdated > 0 }

// outdatedTurns numbers the outdated nodes from 1.
func (r Rules) outdatedTurns() map[string]int {
	turns := make(map[string]int, len(r.Outdated))
	for i, name := range slices.Backward(r.Outdated) {
		turns[name] = i + 1
	}
	for _, name := range r.Protected {
		delete(turns, name)
	}
	return turns
}

func (s *searcher) replaceMustGo(ctx context.Context) error {
	return s.replace(ctx, func(h *host) bool { return h.mustGo })
}

func (s *searcher) replaceOutdated(ctx context.Context) error {
	return s.replace(ctx, func(h *host) bool { return h.outdated > 0 })
}

func (s *searcher) replace(ctx context.Context, named func(*host) bool) error {
	for {
		hosts := s.where(named)
		slices.SortStableFunc(hosts, func(a, b *host) int { return a.outdated - b.outdated })
		group := s.group(hosts, len(s.nodes))
		if len(group) == 0 {
			return nil
		}
		t, err := s.tryReplacing(ctx, group)
		// Where there is room for some of the pods, a node may do better alone than in the group.
		if err == nil && len(t.blocked) > 0 && len(group) > 1 {
			rest := slices.DeleteFunc(slices.Clone(group), func(h *host) bool { return !t.blocked[h].none() })
			if len(rest) == 0 {
				rest = group[:1]
			}
			t, err = s.tryReplacing(ctx, rest)
		}
		if err == nil && len(t.blocked) == 0 {
			err = s.take(t)
		}
		if err != nil {
			return err
		}
		for h, why := range t.blocked {
			h.pinned = why
		}
	}
}

func (s *searcher) tryReplacing(ctx context.Context, nodes []*host) (*trial, error) {
	t := s.newTrial(nodes)
	if err := s.try(ctx, t, s.Engine.Effort, nil); err != nil {
		return nil, err
	}
	return t, s.confirm(ctx, t)
}
