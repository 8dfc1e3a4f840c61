package rig

import (
	"os"
	"slices"
	"strconv"
)

// AwaitCaughtUp waits until all that Marathon has done so far has reached traffic
// and has been counted. It adds an app that only a whole list can tell of.
func (b *Balancer) AwaitCaughtUp() {
	b.t.Helper()
	ids, id := b.Sim.IDs(), "/marker0"
	for n := 1; slices.Contains(ids, id); n++ {
		id = "/marker" + strconv.Itoa(n)
	}
	b.AwaitIncrease(Reloads, func() {
		b.Load(WebApp(id, 1))
		b.Sim.Emit(1, "deployment_success", nil)
		b.App(id).HTTP("/").AwaitApp(id)
	})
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
