package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// A leader stops working retryPeriod plus renewDeadline after its last renewal,
// well before another replica may take its place.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 9 * time.Second
	retryPeriod   = time.Second
)

// An elector runs client-go's leader election, one term after another.
type elector struct {
	lease resourcelock.Interface
	log   logrus.FieldLogger
}

func newElector(o Options) elector {
	host, _ := os.Hostname() // only for people to read
	return elector{log: o.Log, lease: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: cmp.Or(o.LeaseNamespace, o.Cluster.Namespace), Name: o.Lease},
		Client:     coordinationv1.New(o.Cluster.Coordination),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]},
	}}
}

// run calls work for each term as leader, and standby whenever another leads.
func (e elector) run(ctx context.Context, standby func(), work func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.term(ctx, standby, work); err != nil {
			return err
		}
	}
	return nil
}

// term waits for the Lease, and works until it is lost.
func (e elector) term(ctx context.Context, standby func(), work func(context.Context) error) error {
	// The lock logs each failure once, where client-go would log every attempt.
	electing, stop := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer stop()
	lock := &lock{Interface: e.lease, log: e.log, standby: standby, deposed: stop}
	elected := make(chan struct{})
	election, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: stop,
		},
	})
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		election.Run(electing)
	}()
	select {
	case <-elected:
		e.log.Infof("leading: took Lease %s as %s", lock.Describe(), lock.Identity())
		working, end := context.WithCancel(ctx)
		context.AfterFunc(electing, end)
		if err = work(working); err == nil && ctx.Err() == nil {
			e.log.Warnf("lost Lease %s", lock.Describe())
		}
	case <-ended:
	}
	stop()
	<-ended
	// client-go's ReleaseOnCancel would let the next leader start before our work has ended.
	lock.release(context.WithoutCancel(ctx))
	return err
}
