package runner

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestQueueRetriesAFailingKeyWithBackoffAndServesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, lines := test.NewNullLogger()
		env := &Env{Log: log}
		env.metrics = newMetrics(env)
		queue := env.NewQueue()
		queue.Add("bad")
		queue.Add("good")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()

		var gaps []time.Duration
		last, good := time.Now(), 0
		err := queue.Run(ctx, 1, func(_ context.Context, key string) error {
			if key == "good" {
				good++
				return nil
			}
			gaps, last = append(gaps, time.Since(last)), time.Now()
			panic("boom")
		})
		if err != nil || good != 1 {
			t.Errorf("got %v, and the good key %d times", err, good)
		}
		if gaps[1] != firstRetry || gaps[2] != 2*firstRetry || !slices.IsSorted(gaps) || slices.Max(gaps) != lastRetry {
			t.Errorf("got the gaps %v", gaps)
		}
		if line := lines.LastEntry().Message; !strings.HasPrefix(line, "bad: panic: boom") {
			t.Errorf("logged %q", line)
		}
	})
}

// memoryLease is a leaseStore with the API server's rules.
type memoryLease struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

// A replica runs an elector whose link to the store can be cut.
type replica struct {
	store   *memoryLease
	cut     atomic.Bool // requests hang
	refused atomic.Bool // requests fail
	working atomic.Bool
	stop    context.CancelFunc
}

func (r *replica) Get(ctx context.Context) (*coordinationv1.Lease, error) {
	if r.refused.Load() {
		return nil, errors.New("connection refused")
	}
	if r.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if r.store.lease == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, "lease")
	}
	return r.store.lease.DeepCopy(), nil
}

func (r *replica) Put(_ context.Context, lease *coordinationv1.Lease) error {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease != nil && s.lease.ResourceVersion != lease.ResourceVersion {
		return errors.New("conflict")
	}
	s.version++
	s.lease = lease.DeepCopy()
	s.lease.ResourceVersion = strconv.Itoa(s.version)
	return nil
}

// replicas starts two at once, and returns the one that won first.
func replicas(t *testing.T) (leader, standby *replica) {
	log, _ := test.NewNullLogger()
	store := &memoryLease{}
	var working atomic.Int32
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	start := func(name string) *replica {
		ctx, stop := context.WithCancel(t.Context())
		r := &replica{store: store, stop: stop}
		running.Go(func() {
			_ = (&elector{store: r, identity: name, log: log}).run(ctx, func() {}, func(ctx context.Context) error {
				if working.Add(1) > 1 {
					t.Error("two replicas work at once")
				}
				r.working.Store(true)
				<-ctx.Done()
				r.working.Store(false)
				working.Add(-1)
				return nil
			})
		})
		return r
	}
	leader, standby = start("a"), start("b")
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
		expect(t, renewDeadline, a, b, false, false)
		expect(t, leaseDuration-renewDeadline+2*retryPeriod, a, b, false, true)
		a.cut.Store(false)
		expect(t, time.Hour, a, b, false, true)
		b.stop()
		expect(t, 2*retryPeriod, a, b, true, false)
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
		expect(t, retryPeriod+time.Second, a, b, true, false)
		a.refused.Store(true) // so that the other is the first to notice
		a.store.mu.Lock()
		a.store.lease = nil
		a.store.mu.Unlock()
		expect(t, 2*retryPeriod, a, b, true, false)
		expect(t, leaseDuration, a, b, false, true)
	})
}
