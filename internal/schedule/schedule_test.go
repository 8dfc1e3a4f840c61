package schedule

import (
	"math"
	"testing"
	"time"
)

func TestNotificationsMergeAndNeverWait(t *testing.T) {
	s := NewSignal()
	s.Notify()
	s.Notify()
	if len(s) != 1 {
		t.Errorf("%d notifications wait, want 1", len(s))
	}
}

func TestBackoffGrowsUpToItsMax(t *testing.T) {
	doubling := Backoff{First: time.Second, Max: 5 * time.Second}
	for _, c := range []struct {
		Backoff
		failures int
		want     time.Duration
	}{
		{doubling, 0, 0},
		{doubling, 1, time.Second},
		{doubling, 3, 4 * time.Second},
		{doubling, 4, 5 * time.Second},
		{doubling, math.MaxInt, 5 * time.Second},
		{Backoff{First: time.Second, Max: time.Minute, Factor: 3}, 3, 9 * time.Second},
		{Backoff{First: time.Second, Max: time.Millisecond}, 1, time.Millisecond},
		{Backoff{First: time.Second, Max: math.MaxInt64}, 100, math.MaxInt64},
	} {
		if got := c.After(c.failures); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestJitterTakesOffAtMostHalf(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[Jitter(4)] = true
	}
	if len(seen) != 3 || !seen[2] || !seen[3] || !seen[4] {
		t.Errorf("got %v, want 2, 3 and 4", seen)
	}
}

func TestZeroTimeMeansNever(t *testing.T) {
	var never time.Time
	soon := time.Unix(1, 0)
	if got := Earliest(never, soon.Add(time.Second), soon, never); !got.Equal(soon) {
		t.Errorf("got %s", got)
	}
	if !Earliest(never).IsZero() || At(never) != nil {
		t.Error("the zero time became a real one")
	}
}

func TestMailboxMergesNewsUntilItIsTaken(t *testing.T) {
	m := NewMailbox[int]()
	for range 3 {
		m.Put(func(n *int) { *n++ })
	}
	if len(m.Ready()) != 1 {
		t.Error("the reader is not woken")
	}
	if first, second := m.Take(), m.Take(); first != 3 || second != 0 || len(m.Ready()) != 0 {
		t.Errorf("took %d and then %d, with %d wake-ups left", first, second, len(m.Ready()))
	}
}
