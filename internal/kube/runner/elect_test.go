package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// poll is the longest that a standby waits between two looks at the Lease.
const poll = retryPeriod * 22 / 10

// memoryLease is a Lease with the API server's rules.
type memoryLease struct {
	mu      sync.Mutex
	lease   *resourcelock.LeaderElectionRecord
	version int
	working atomic.Int32
}

func (s *memoryLease) set(lease *resourcelock.LeaderElectionRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = lease
	s.version++
}

// A replica runs an elector whose link to the store can be cut.
type replica struct {
	name    string
	store   *memoryLease
	seen    int         // the version that it last read or wrote
	cut     atomic.Bool // requests hang
	refused atomic.Bool // requests fail
	working atomic.Bool
	linger  atomic.Int64 // how long its work takes to end
	stop    context.CancelFunc
}

func (r *replica) Identity() string { return r.name }
func (*replica) Describe() string   { return "lease" }
func (*replica) RecordEvent(string) {}

func (r *replica) request(ctx context.Context, do func(*memoryLease) error) error {
	if r.refused.Load() {
		return errors.New("connection refused")
	}
	if r.cut.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return do(r.store)
}

func (r *replica) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	var record resourcelock.LeaderElectionRecord
	err := r.request(ctx, func(s *memoryLease) error {
		if s.lease == nil {
			return apierrors.NewNotFound(schema.GroupResource{}, "lease")
		}
		record, r.seen = *s.lease, s.version
		return nil
	})
	return &record, fmt.Append(nil, record), err
}

func (r *replica) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return r.put(ctx, record, func(s *memoryLease) bool { return s.lease == nil })
}

func (r *replica) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return r.put(ctx, record, func(s *memoryLease) bool { return s.lease != nil && s.version == r.seen })
}

func (r *replica) put(ctx context.Context, record resourcelock.LeaderElectionRecord, allowed func(*memoryLease) bool) error {
	return r.request(ctx, func(s *memoryLease) error {
		if !allowed(s) {
			return errors.New("conflict")
		}
		s.version++
		s.lease, r.seen = &record, s.version
		return nil
	})
}

func (s *memoryLease) start(t *testing.T, name string) *replica {
	log, _ := test.NewNullLogger()
	ctx, stop := context.WithCancel(t.Context())
	r := &replica{name: name, store: s, stop: stop}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = elector{r, log}.run(ctx, func() {}, func(ctx context.Context) error {
			if s.working.Add(1) > 1 {
				t.Error("two replicas work at once")
			}
			r.working.Store(true)
			<-ctx.Done()
			time.Sleep(time.Duration(r.linger.Load()))
			r.working.Store(false)
			s.working.Add(-1)
			return nil
		})
	})
	return r
}

// replicas starts two at once, and returns the one that won first.
func replicas(t *testing.T) (leader, standby *replica) {
	store := &memoryLease{}
	leader, standby = store.start(t, "a"), store.start(t, "b")
	if synctest.Wait(); standby.working.Load() {
		return standby, leader
	}
	return leader, standby
}

func expect(t *testing.T, after time.Duration, a, b *replica, wantA, wantB bool) {
	t.Helper()
	time.Sleep(after)
	if synctest.Wait(); a.working.Load() != wantA || b.working.Load() != wantB {
		t.Fatalf("after %v: working is %t and %t, want %t and %t", after, a.working.Load(), b.working.Load(), wantA, wantB)
	}
}

func TestLeaderThatIsCutOffStopsBeforeAnotherStartsAndThenStandsBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := replicas(t)
		expect(t, time.Hour+time.Second, a, b, true, false)
		a.cut.Store(true)
		expect(t, retryPeriod+renewDeadline, a, b, false, false)
		expect(t, leaseDuration-renewDeadline+2*poll, a, b, false, true)
		a.cut.Store(false)
		expect(t, time.Hour, a, b, false, true)
		b.stop()
		expect(t, poll, a, b, true, false)
	})
}

func TestLeaderRidesOutAFailedRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := replicas(t)
		a.refused.Store(true)
		expect(t, renewDeadline-2*retryPeriod, a, b, true, false)
		a.refused.Store(false)
		expect(t, renewDeadline, a, b, true, false)
	})
}

func TestDeletingTheLeaseDoesNotMakeASecondLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := replicas(t)
		expect(t, poll+time.Second, a, b, true, false)
		a.refused.Store(true) // so that the other is the first to notice
		a.store.set(nil)
		expect(t, 2*poll, a, b, true, false)
		expect(t, leaseDuration, a, b, false, true)
	})
}

func TestLeaseLastsAsLongAsItsHolderSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := replicas(t)
		b.stop()
		a.store.set(&resourcelock.LeaderElectionRecord{HolderIdentity: "other", LeaseDurationSeconds: 60})
		expect(t, retryPeriod, a, b, false, false)
		expect(t, 59*time.Second, a, b, false, false)
		expect(t, time.Second+poll, a, b, true, false)
	})
}

func TestLeaseIsReleasedOnlyOnceTheWorkHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := replicas(t)
		a.linger.Store(int64(3 * poll))
		a.stop()
		expect(t, 2*poll, a, b, true, false)
		expect(t, 2*poll, a, b, false, true)
	})
}
