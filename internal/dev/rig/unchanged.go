package rig

import "os"

// The series that count changes to HAProxy.
const (
	Reloads        = `marathon_lb_updates_total{kind="reload"}`
	RuntimeUpdates = `marathon_lb_updates_total{kind="runtime"}`
)

// WantMetric reads a series once, and fails the test unless it has that value.
func (b *Balancer) WantMetric(series string, want float64) {
	b.t.Helper()
	if got := b.mustMetric(series); got != want {
		b.t.Errorf("%s is %v, want %v", series, got, want)
	}
}

func (b *Balancer) mustMetric(series string) float64 {
	b.t.Helper()
	value, err := b.Metric(series)
	Must(b.t, err)
	return value
}

// Watch returns a check that nothing has changed since: there was no reload, no
// change to a server and no write of the config. The check looks once and never
// retries, and it also sees a change that has been undone.
func (b *Balancer) Watch() (wantUnchanged func()) {
	b.t.Helper()
	worker, wantUnwritten := b.Worker(), b.WatchConfig()
	reloads, updates := b.mustMetric(Reloads), b.mustMetric(RuntimeUpdates)
	return func() {
		b.t.Helper()
		if b.Worker() != worker {
			b.t.Error("HAProxy has a new worker")
		}
		b.WantMetric(Reloads, reloads)
		b.WantMetric(RuntimeUpdates, updates)
		wantUnwritten()
	}
}

// WatchConfig returns a check that the config file has not been written since.
func (b *Balancer) WatchConfig() (wantUnwritten func()) {
	b.t.Helper()
	before, err := os.Stat(b.ConfigPath())
	Must(b.t, err)
	return func() {
		b.t.Helper()
		after, err := os.Stat(b.ConfigPath())
		if err != nil || !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) {
			b.t.Errorf("%s has been written again (%v)", b.ConfigPath(), err)
		}
	}
}
