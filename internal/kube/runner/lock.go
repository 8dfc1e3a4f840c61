package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

const (
	leaseRequestTimeout = renewDeadline / 2 // leaves time for a second attempt
	releaseTimeout      = 2 * time.Second
)

// A lock is the Lease as one term's election sees it. It closes two gaps in which
// client-go has two leaders: it takes a deleted Lease at once, and its leader keeps
// working until the renew deadline although the Lease names another.
type lock struct {
	resourcelock.Interface
	log logrus.FieldLogger
	// standby is called when another replica holds the Lease, and deposed if we held it before.
	standby, deposed func()

	won     bool
	deleted bool
	rival   *resourcelock.LeaderElectionRecord // nil unless another held the Lease when it was last read
	raw     []byte                             // of rival
	waiting logging.Once[string]
}

// Get shows a deleted Lease as its holder left it, so that it has to expire first.
func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	request, cancel := context.WithTimeout(ctx, leaseRequestTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(request)
	l.deleted = apierrors.IsNotFound(err)
	switch {
	case l.deleted && l.rival != nil:
		return l.rival, l.raw, nil
	case l.deleted:
	case err != nil:
		l.explainWait(ctx, err)
	case record.HolderIdentity == "" || record.HolderIdentity == l.Identity():
		l.rival = nil
	case l.won:
		l.deposed()
	default:
		l.rival, l.raw = record, raw
		l.explainWait(ctx, fmt.Errorf("another replica holds it: %s", record.HolderIdentity))
		l.standby()
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}

// Update creates the Lease if Get found none.
func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	write := l.Interface.Update
	if l.deleted {
		write = l.Interface.Create
	}
	request, cancel := context.WithTimeout(ctx, leaseRequestTimeout)
	defer cancel()
	if err := write(request, record); err != nil {
		l.explainWait(ctx, err)
		return err
	}
	l.won, l.deleted, l.rival = true, false, nil
	l.waiting.Clear()
	return nil
}

func (l *lock) explainWait(ctx context.Context, cause error) {
	if ctx.Err() == nil && l.waiting.IsNew(cause.Error()) {
		l.log.Warnf("waiting for Lease %s: %v", l.Describe(), cause)
	}
}

// release lets the next leader start at once. If it fails, the Lease runs out.
func (l *lock) release(ctx context.Context) {
	if !l.won {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if record, _, err := l.Interface.Get(ctx); err == nil && record.HolderIdentity == l.Identity() {
		record.HolderIdentity = ""
		_ = l.Interface.Update(ctx, *record)
	}
}
