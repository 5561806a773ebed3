package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// An order is the launches of one plan or step. Its nodes count as capacity from the start, so the loop can look at the cluster between the calls.
type order struct {
	round *round
	// step is nil for a plan. A step needs all of its nodes, so its first failure ends the order.
	step *step
	// reason is for the log.
	reason string
	// lots are those that the cloud has not been asked for yet.
	lots     []*lot
	launched int
	failures []error
	// replan is set once a lot has turned out not to be on offer.
	replan bool
}

// A lot is one call of Launch, and the provisional names of its nodes.
type lot struct {
	order   *order
	packing binpack.Packing
	names   []string
}

// order returns the provisional names of all the packings' nodes.
func (l *launcher) order(at *clock, o *order, packings []binpack.Packing) (names []string) {
	for _, packing := range packings {
		next := &lot{order: o, packing: packing}
		for range packing.Nodes {
			l.lastOrdered++
			t := l.targets.add(at, o.round, fmt.Sprint("ordered-", l.lastOrdered))
			t.expect(l.planner.silent, packing.NodeSpec)
			t.phase, t.why, next.names = ordered, "other launches come first", append(next.names, t.name)
		}
		o.lots, names = append(o.lots, next), append(names, next.names...)
	}
	l.orders = append(l.orders, o)
	return names
}

func (l *launcher) launchAll(ctx context.Context, v *view, at *clock) {
	l.launch(ctx, v, at, func(*lot) bool { return true })
}

// launch asks the cloud for the lots that pass the test, oldest first, until the pass is over.
func (l *launcher) launch(ctx context.Context, v *view, at *clock, isDue func(*lot) bool) {
	for len(l.orders) > 0 && ctx.Err() == nil {
		var due []*lot
		for _, o := range slices.Clone(l.orders) {
			l.prune(v, at, o)
			if len(o.lots) == 0 {
				l.finish(ctx, at, o)
			}
			due = append(due, lo.Filter(o.lots, func(next *lot, _ int) bool { return isDue(next) })...)
		}
		if len(due) == 0 || at.isPassOver() {
			return
		}
		l.ask(ctx, at, due[:min(len(due), l.parallel)])
	}
}

// prune drops the lots that are no longer on offer, or no longer wanted.
func (l *launcher) prune(v *view, at *clock, o *order) {
	members := sync.OnceValue(v.members)
	for _, next := range slices.Clone(o.lots) {
		pods := lo.FlatMap(next.packing.Nodes, func(node binpack.Node, _ int) []string { return node.Pods })
		switch {
		case o.step != nil && (o.replan || len(o.failures) > 0):
		case l.supply.isOut(at, next.packing.OfferingKey) || l.targets[next.names[0]].launch == nil:
			o.replan = true
		case o.replan && holdsAny(next.packing, members()): // all is packed again, and a group may then go elsewhere
		case o.step == nil && len(pods) > 0 && !slices.ContainsFunc(pods, func(pod string) bool { return v.pending[pod] != nil }):
		default:
			continue
		}
		l.drop(next, 0)
	}
}

// drop takes a lot out of its order, and forgets its nodes from the given one on.
func (l *launcher) drop(done *lot, from int) {
	done.order.lots = lo.Without(done.order.lots, done)
	for _, name := range done.names[from:] {
		delete(l.targets, name)
		l.places.displace(name)
	}
}

// cancel forgets what a step has not launched yet.
func (l *launcher) cancel(s *step) {
	for _, next := range slices.Clone(s.order.lots) {
		l.drop(next, 0)
	}
	l.orders = lo.Without(l.orders, s.order)
}

func (l *launcher) ask(ctx context.Context, at *clock, lots []*lot) {
	for _, next := range lots {
		l.log.launching(ctx, next.order.round, next.packing)
	}
	nodes := make([][]*corev1.Node, len(lots))
	// A call that was cut short could leave an instance that nobody knows of.
	errs := at.callAll(context.WithoutCancel(ctx), len(lots), func(ctx context.Context, i int) (err error) {
		nodes[i], err = l.loop.Cluster.Launch(ctx, lots[i].packing)
		return err
	})
	for i, next := range lots {
		l.receive(ctx, at, next, nodes[i], errs[i])
	}
}

// receive gives the nodes that came their real names, and learns from those that did not.
func (l *launcher) receive(ctx context.Context, at *clock, asked *lot, nodes []*corev1.Node, err error) {
	o, key, got := asked.order, asked.packing.OfferingKey, 0
	for _, node := range nodes {
		if node == nil || node.Name == "" || l.targets[node.Name] != nil {
			err = errors.Join(err, errors.New("an instance came without a name of its own"))
			continue
		}
		delete(l.unseen.terminated, node.Name)
		pods := 0
		if got < len(asked.names) {
			l.rename(asked.names[got], node.Name)
			pods = len(asked.packing.Nodes[got].Pods)
			got++
		}
		spec := asked.packing.NodeSpec
		spec.InstanceType = cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], spec.InstanceType)
		l.targets.add(at, o.round, node.Name).expect(l.planner.silent, spec)
		l.names.launched(node, at)
		at.wakeBy(at.now.Add(noticeDelay)) // to see it listed before it can vanish
		l.log.launched(ctx, o, node, spec, pods)
		l.log.awaiting(ctx, o.round, node.Name, l.timeout)
	}
	l.drop(asked, got)
	if o.launched += got; got > 0 {
		l.supply.answered(key)
	}
	missing := len(asked.names) - got
	if missing == 0 {
		return
	}
	if errors.Is(err, ErrNoCapacity) {
		l.log.outage(ctx, o.round, key, missing, l.supply.runOut(at, key, err, l.unavailableFor), err)
		o.replan = true
		return
	}
	err = cmp.Or(err, errors.New("too few instances came, and no error"))
	o.failures = append(o.failures, fmt.Errorf("launching %d node(s) of %s: %w", missing, key.InstanceType, err))
	l.unsureUntil = at.now.Add(firstBackoff)
	for _, failing := range l.supply.failed(at, key) {
		l.log.avoiding(ctx, o.round, failing, "launches keep failing", l.supply.suspect(at, failing, l.unavailableFor))
	}
}

// err says why a step cannot have its nodes, if so.
func (o *order) err() error {
	switch {
	case len(o.failures) > 1:
		return fmt.Errorf("%w (and %d more failed launches)", o.failures[0], len(o.failures)-1)
	case len(o.failures) == 1:
		return o.failures[0]
	case o.replan:
		return ErrNoCapacity
	}
	return nil
}

// finish has the pods that got no node packed again: at once after a lack of capacity, and otherwise after a backoff.
func (l *launcher) finish(ctx context.Context, at *clock, o *order) {
	l.orders = lo.Without(l.orders, o)
	if o.step != nil {
		at.wakeBy(at.now)
		return
	}
	if o.launched > 0 || o.err() == nil {
		l.failures = backoff{}
	}
	if len(o.failures) > 0 {
		l.fail(ctx, at, o.round, &l.failures, o.err())
	} else if o.replan {
		o.round.pack = true
		at.wakeBy(at.now)
	}
}
