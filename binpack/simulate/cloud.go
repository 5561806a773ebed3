package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
)

// A cloud is what stands between a launch and its instances.
type cloud struct {
	boots, calls, victims *rand.Rand

	shortages []Shortage
	outages   []Failure
	trouble   Trouble
	// registerWith are the taints that the autoscaler has each new node register with.
	registerWith []corev1.Taint
	launched     int
}

// A machine is an instance and its Node. Either can be missing.
type machine struct {
	name     string
	instance *binpack.Launch
	node     *corev1.Node
	pods     []*pod
	price    float64
	// outdated and deadline are zero without a new image or a notice.
	outdated, deadline time.Time
	// silent is set once its kubelet has stopped, and condemned once it must go.
	silent, condemned bool
	// taints are those that the autoscaler has put on the Node.
	taints []corev1.Taint
	// daemonsFor is the version of the Node that the DaemonSets last looked at.
	daemonsFor *corev1.Node
}

var (
	errTrouble   = errors.New("the service is unavailable")
	errReplyLost = errors.New("the reply was lost")
)

func (c *Cluster) currentTrouble() Trouble {
	return lo.Ternary(c.now.Before(c.timeOf(c.trouble.Until)), c.trouble, Trouble{})
}

func (c *Cluster) happens(share float64) bool { return share > 0 && c.calls.Float64() < share }

// flake returns the error of a call that fails before it has any effect.
func (c *Cluster) flake(ctx context.Context) error {
	return cmp.Or(ctx.Err(), lo.Ternary(c.happens(c.currentTrouble().Errors), errTrouble, nil))
}

// RegisterWith has the nodes that are launched from now on register with these taints, beside their pool's.
func (c *Cluster) RegisterWith(taints ...corev1.Taint) {
	defer c.lock()()
	c.registerWith = slices.Clone(taints)
}

// Launch makes an instance for each of the packing's nodes, of the first of its options that is in stock, as a fleet request does.
// It returns the Nodes that they will register. If none is in stock, the error is a [provision.CapacityError].
func (c *Cluster) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	defer c.lock()()
	if err := c.wait(ctx, c.currentTrouble().Delay.Duration()); err != nil {
		return nil, err
	}
	failed := c.flake(ctx) != nil
	if failed && !c.happens(0.5) || c.isOut(packing.Zone) {
		return nil, errTrouble
	}
	spec, err := c.inStock(packing)
	if err != nil {
		return nil, err
	}
	var nodes []*corev1.Node
	for _, planned := range packing.Nodes {
		node, err := c.launch(spec, planned.Pods)
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, node)
	}
	if failed {
		return nil, errReplyLost
	}
	return nodes, nil
}

func (c *Cluster) isOut(zone string) bool {
	return slices.ContainsFunc(c.outages, func(f Failure) bool { return f.Zone == zone && c.now.Before(c.timeOf(f.Until)) })
}

func (c *Cluster) inStock(packing binpack.Packing) (binpack.NodeSpec, error) {
	names := lo.Map(packing.Options, func(o binpack.InstanceTypeOption, _ int) string { return o.InstanceType })
	spec, out := packing.NodeSpec, &provision.CapacityError{}
	for _, name := range lo.Uniq(append([]string{spec.InstanceType}, names...)) {
		spec.InstanceType = name
		isShort := func(s Shortage) bool { return c.now.Before(c.timeOf(s.Until)) && s.covers(spec.OfferingKey) }
		if !slices.ContainsFunc(c.shortages, isShort) {
			return spec, nil
		}
		out.Out = append(out.Out, spec.OfferingKey)
	}
	return spec, out
}

func (s Shortage) covers(offering binpack.OfferingKey) bool {
	return offering.CapacityType == cmp.Or(s.CapacityType, instancetype.Spot) &&
		(s.Zone == "" || s.Zone == offering.Zone) &&
		(s.Family == "" || strings.HasPrefix(offering.InstanceType+".", s.Family+"."))
}

func (c *Cluster) launch(spec binpack.NodeSpec, pods []string) (*corev1.Node, error) {
	name := fmt.Sprint("node-", c.launched+1)
	node, err := c.packer.Template(name, spec)
	if err != nil {
		return nil, err
	}
	c.launched++
	node.UID, node.Spec.ProviderID = c.newUID(), "simulate:///"+name
	m := c.addMachine(name)
	m.taints = slices.Clone(c.registerWith)
	c.startInstance(m, binpack.Launch{Name: name, NodeSpec: spec, Pods: slices.Clone(pods), Launched: c.now}, node)
	c.count(func(r *Report, _ *Interval) { r.Launches++ })

	booted := node.DeepCopy()
	booted.Spec.Taints = append(booted.Spec.Taints, m.taints...)
	booted.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	day := c.config.Day
	boot := (cmp.Or(day.Boot, defaultBoot) + Seconds(c.boots.Float64()*float64(day.BootSpread))).Duration()
	if c.config.Boot != nil {
		boot = c.config.Boot(booted)
	}
	if !c.happens(c.currentTrouble().Duds) {
		c.after(boot, func() { c.register(m, booted) })
	}
	return node, nil
}

func (c *Cluster) addMachine(name string) *machine {
	m := &machine{name: name}
	c.machines, c.byName.machines[name] = append(c.machines, m), m
	return m
}

// startInstance begins to bill for a machine, whose Node has the labels that give its price.
func (c *Cluster) startInstance(m *machine, instance binpack.Launch, node *corev1.Node) {
	m.instance = &instance
	m.price, _ = c.prices.Of(node)
	c.billPeriod(m)
	c.changed()
}

func (c *Cluster) billPeriod(m *machine) {
	period := c.config.Day.BillingPeriod.Duration()
	if period > 0 && m.instance != nil {
		c.count(func(_ *Report, i *Interval) { i.charge(m, period.Hours()) })
		c.after(period, func() { c.billPeriod(m) })
	}
}

func (c *Cluster) register(m *machine, node *corev1.Node) {
	if m.instance == nil || m.silent {
		return
	}
	node.CreationTimestamp = metav1.NewTime(c.now)
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].LastTransitionTime = node.CreationTimestamp
	}
	m.node, c.nodesChanged = node, c.now
	c.changed()
}

// Terminate ends an instance and deletes its Node. A pod that still runs there is a fault, unless the node is silent.
func (c *Cluster) Terminate(ctx context.Context, node string) error {
	defer c.lock()()
	if err := cmp.Or(c.wait(ctx, c.currentTrouble().Delay.Duration()), c.flake(ctx)); err != nil {
		return err
	}
	m := c.byName.machines[node]
	if m == nil {
		return nil
	}
	for _, p := range m.pods {
		if p.isRunning(c.now) && !m.silent {
			c.fault("node %s was terminated under pod %s", node, p.key)
		}
	}
	c.removeMachine(m)
	return nil
}

func (c *Cluster) removeMachine(m *machine) {
	for _, p := range slices.Clone(m.pods) {
		c.retryJob(p)
		c.removePod(p)
	}
	m.instance, m.node = nil, nil
	c.machines = lo.Without(c.machines, m)
	delete(c.byName.machines, m.name)
	c.nodesChanged = c.now
	c.changed()
}
