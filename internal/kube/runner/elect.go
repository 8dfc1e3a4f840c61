package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// A leader stops working 5 s before another replica may take its place.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var errHeld = errors.New("another replica holds it")

// A leaseStore holds one Lease. Put creates one that has no resource version,
// and otherwise fails unless the version is the latest.
type leaseStore interface {
	Get(ctx context.Context) (*coordinationv1.Lease, error)
	Put(ctx context.Context, lease *coordinationv1.Lease) error
}

// An elector implements the protocol of client-go's leaderelection. That
// package would link every API group's client, lister and informer, and double
// the build. An elector never compares the clocks of two machines.
type elector struct {
	store    leaseStore
	name     string
	identity string
	log      logrus.FieldLogger

	// The Lease as it was last seen, and since when it has been so.
	seenVersion, seenHolder string
	seenAt                  time.Time
}

func newElector(o Options) *elector {
	host, _ := os.Hostname() // only for people to read
	store := apiLease{o.Cluster.Coordination, cmp.Or(o.LeaseNamespace, o.Cluster.Namespace), o.Lease}
	return &elector{store: store, name: store.namespace + "/" + store.name, identity: host + "_" + rand.Text()[:8], log: o.Log}
}

// run calls work for each term as leader, and standby whenever another leads.
func (e *elector) run(ctx context.Context, standby func(), work func(context.Context) error) error {
	var waiting logging.Once[string]
	for ctx.Err() == nil {
		asked := time.Now()
		err := e.claim(ctx, asked.Add(renewDeadline))
		if err == nil {
			waiting.Clear()
			if err := e.lead(ctx, asked, work); err != nil {
				return err
			}
		} else if ctx.Err() == nil && waiting.IsNew(err.Error()) {
			e.log.Warnf("waiting for Lease %s: %v", e.name, err)
		}
		if errors.Is(err, errHeld) {
			standby()
		}
		_ = schedule.Sleep(ctx, retryPeriod)
	}
	return nil
}

func (e *elector) lead(ctx context.Context, since time.Time, work func(context.Context) error) error {
	e.log.Infof("leading: took Lease %s as %s", e.name, e.identity)
	term, end := context.WithCancel(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		defer end()
		if err := e.renew(term, since); term.Err() == nil {
			e.log.Warnf("lost Lease %s: %v", e.name, err)
		}
	}()
	err := work(term)
	end()
	<-renewing
	e.release(context.WithoutCancel(ctx))
	return err
}

// renew keeps renewing the Lease. It returns once the Lease is lost or may have
// expired.
func (e *elector) renew(ctx context.Context, renewed time.Time) error {
	for {
		deadline := renewed.Add(renewDeadline)
		if err := schedule.Sleep(ctx, min(retryPeriod, time.Until(deadline))); err != nil {
			return err
		}
		asked := time.Now()
		switch err := e.claim(ctx, deadline); {
		case err == nil:
			renewed = asked
		case errors.Is(err, errHeld), !time.Now().Before(deadline):
			return err
		}
	}
}

// claim takes or renews the Lease.
func (e *elector) claim(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	lease, err := e.store.Get(ctx)
	switch {
	case apierrors.IsNotFound(err): // if it was deleted, its holder may not know yet
		lease = &coordinationv1.Lease{}
	case err != nil:
		return err
	default:
		e.seenHolder = holderOf(lease)
	}
	now := metav1.NowMicro()
	if lease.ResourceVersion != e.seenVersion {
		e.seenVersion, e.seenAt = lease.ResourceVersion, now.Time
	}
	if holder := e.seenHolder; holder != e.identity {
		if holder != "" && now.Sub(e.seenAt) < leaseDuration {
			return fmt.Errorf("%w: %s", errHeld, holder)
		}
		lease.Spec.AcquireTime = &now
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &e.identity, &now
	lease.Spec.LeaseDurationSeconds = new(int32(leaseDuration / time.Second))
	if err := e.store.Put(ctx, lease); err != nil {
		return err
	}
	e.seenHolder = e.identity
	return nil
}

// release lets the next leader start at once. If it fails, the Lease runs out.
func (e *elector) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	if lease, err := e.store.Get(ctx); err == nil && holderOf(lease) == e.identity {
		lease.Spec.HolderIdentity = nil
		_ = e.store.Put(ctx, lease)
	}
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

type apiLease struct {
	api             rest.Interface
	namespace, name string
}

func (a apiLease) Get(ctx context.Context) (*coordinationv1.Lease, error) {
	var lease coordinationv1.Lease
	return &lease, a.api.Get().Namespace(a.namespace).Resource("leases").Name(a.name).Do(ctx).Into(&lease)
}

func (a apiLease) Put(ctx context.Context, lease *coordinationv1.Lease) error {
	lease.Name = a.name
	request := a.api.Post()
	if lease.ResourceVersion != "" {
		request = a.api.Put().Name(a.name)
	}
	return request.Namespace(a.namespace).Resource("leases").Body(lease).Do(ctx).Error()
}
