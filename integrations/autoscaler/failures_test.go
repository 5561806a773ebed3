package autoscaler_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
)

// With these variables set, the test binary is an autoscaler that a test can kill.
const (
	kubeconfigVariable = "NODEPACK_TEST_KUBECONFIG"
	failEveryVariable  = "NODEPACK_TEST_FAIL_EVERY"
)

func TestMain(m *testing.M) {
	if kubeconfig := os.Getenv(kubeconfigVariable); kubeconfig != "" {
		fmt.Fprintln(os.Stderr, runVictim(kubeconfig))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func runVictim(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 50, 1 // slow enough to be killed between two calls
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	failEvery, err := strconv.Atoi(os.Getenv(failEveryVariable))
	if err != nil {
		return err
	}
	packer, err := binpack.New(instancetype.Builtin(), smallNodes())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	return autoscaler.Run(ctx, autoscaler.Config{
		Client: client, Cloud: &simcloud.Cloud{Client: client, Packer: packer, FailEvery: failEvery},
		Catalog: instancetype.Builtin(), Options: []binpack.Option{smallNodes()}, LogHandler: slog.NewJSONHandler(os.Stdout, nil),
		Steered: true,
	})
}

// killWhen runs an autoscaler in a process of its own, and kills it at the given moment, which must be in mid-round.
func killWhen(t *testing.T, c *autoscalertest.Cluster, failEvery int, what string, moment func() bool) {
	t.Helper()
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env = append(os.Environ(), kubeconfigVariable+"="+c.Kubeconfig, failEveryVariable+"="+strconv.Itoa(failEvery))
	victim.Stdout, victim.Stderr = c.Log, os.Stderr
	require.NoError(t, victim.Start())
	c.Await(what, moment)
	require.NoError(t, victim.Process.Kill())
	require.ErrorContains(t, victim.Wait(), "killed")
	require.NotEmpty(t, c.Pending(), "the kill came too late")
	t.Logf("killed with %d instances and %d pods pending", len(c.Instances()), len(c.Pending()))
}

func smallNodes() binpack.Option {
	pool := constraints.DefaultAWSPool()
	pool.Requirements = append(pool.Requirements,
		constraints.Requirement{Key: "karpenter.k8s.aws/instance-cpu", Operator: corev1.NodeSelectorOpLt, Values: []string{"17"}})
	return binpack.WithPools(pool)
}

// mixedCluster has 240 pending pods of six shapes, half of them spread over zones, so that a plan is tight and has many packings.
func mixedCluster(t *testing.T) *autoscalertest.Cluster {
	t.Helper()
	c := autoscalertest.Start(t, instancetype.Builtin(), smallNodes())
	var deployments []*appsv1.Deployment
	for i, shape := range [][2]string{{"3", "2Gi"}, {"1700m", "13Gi"}, {"2300m", "7Gi"}, {"500m", "5Gi"}, {"5", "18Gi"}, {"900m", "1Gi"}} {
		d := simcloud.Inflate(40)
		d.Name = fmt.Sprint("service-", i)
		d.Spec.Selector.MatchLabels["app"] = d.Name
		spec := &d.Spec.Template.Spec
		spec.Containers[0].Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(shape[0]), corev1.ResourceMemory: resource.MustParse(shape[1]),
		}
		if i%2 == 0 {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
				LabelSelector: &metav1.LabelSelector{MatchLabels: d.Spec.Selector.MatchLabels},
			}}
		}
		deployments = append(deployments, d)
	}
	c.Create(deployments, nil)
	c.Autoscaler.Steered = true
	return c
}

func TestBuysNothingTwiceWhenKilled(t *testing.T) {
	c := mixedCluster(t)
	c.SetBoot(func() time.Duration { return 5 * time.Second })
	killWhen(t, c, 0, "all launches", func() bool {
		plans := c.Log.Find("Finished packing")
		return len(plans) > 0 && len(c.Log.Find("Launched instance")) >= plans[0].Nodes
	})
	bought := c.Instances()
	killWhen(t, c, 0, "the first bindings", func() bool { return len(c.Pending()) < 200 })

	c.RunAutoscaler(c.Autoscaler)
	c.AwaitRunning(240)
	c.AwaitStill(time.Second)
	assert.Equal(t, bought, c.Instances())
	c.AssertRulesHold()
	c.AssertNothingLeaked()
}

func TestSurvivesFailingLaunchesAndKills(t *testing.T) {
	c := mixedCluster(t)
	killWhen(t, c, 3, "the first launches", func() bool { return len(c.Log.Find("Launched instance")) >= 3 })
	killWhen(t, c, 3, "the first bindings", func() bool { return len(c.Pending()) < 220 })

	c.Cloud.FailEvery = 3
	c.RunAutoscaler(c.Autoscaler)
	c.AwaitRunning(240)
	c.AwaitStill(time.Second)
	assert.NotEmpty(t, c.Log.Find("Found no capacity"))
	assert.NotEmpty(t, c.Log.Find("Failed provisioning"))
	c.AssertRulesHold()
	c.AssertNothingLeaked()
	t.Logf("%.4f an hour, where a fresh plan costs %.4f; %d shortages and %d failed rounds",
		c.Cost(), freshCost(t, c), len(c.Log.Find("Found no capacity")), len(c.Log.Find("Failed provisioning")))
}

func TestSurvivesFailingLaunchesWithoutSteering(t *testing.T) {
	c := autoscalertest.Start(t, instancetype.Builtin(), smallNodes())
	c.Create([]*appsv1.Deployment{simcloud.Inflate(200)}, nil)
	c.Cloud.FailEvery, c.Cloud.Stock = 3, 2
	c.RunAutoscaler(c.Autoscaler)
	c.AwaitRunning(200)
	c.AwaitStill(time.Second)
	assert.NotEmpty(t, c.Log.Find("Found no capacity"))
	assert.NotEmpty(t, c.Log.Find("Failed provisioning"))
	c.AssertNothingLeaked()
}
