package beside

import (
	"context"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// A leader that stops gives the lease up at once, so these are long: they only decide how soon a crashed one is replaced.
const (
	leaseDuration = 60 * time.Second
	renewDeadline = 45 * time.Second
	retryPeriod   = 2 * time.Second
)

const activeLease = "nodepack"

var errLostLease = errors.New("lost the lease")

// whileLeading waits for the lease, and holds it until the work has ended. A shadow has a lease of its own,
// so that it never keeps an active replica waiting.
func (c *controller) whileLeading(ctx context.Context, work func(context.Context) error) error {
	name := "nodepack-shadow"
	if c.Active {
		name = activeLease
	}
	// A client of its own keeps renewals from queueing behind a burst of evictions.
	kube, err := kubernetes.NewForConfig(c.Kube)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // only for people to read
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}, Client: kube.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { elected <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(electing)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	select {
	case <-ctx.Done():
		return nil
	case leading := <-elected:
		working, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		context.AfterFunc(leading, func() { stop(errLostLease) })
		c.metrics.leader.Set(1)
		if err := work(working); err != nil || leading.Err() == nil {
			return err
		}
		return errLostLease
	}
}
