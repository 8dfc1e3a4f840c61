package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
	"github.com/marathonlb/marathon-lb/templates"
)

// serveWithLookup runs a balancer of service ports inside the test: the binary
// resolves names as the machine does, which a test cannot change without root.
func serveWithLookup(t *testing.T, sim *marathonsim.Sim, lookup source.Lookup) (*rig.Balancer, *test.Hook) {
	t.Helper()
	b := rig.New(t, sim)
	in := func(name string) string { return filepath.Join(b.Dir, name) }
	log, lines := test.NewNullLogger()
	binary, err := process.Find(t.Context(), testbed.HAProxy(t))
	rig.Must(t, err)
	set, err := templates.Load(func(string) string { return "" })
	rig.Must(t, err)
	renderer, err := haproxy.NewRenderer(haproxy.Options{
		Templates: set, Version: binary.Version, Dir: b.Dir, NoSharedFrontends: true, StatsBind: fmt.Sprint(b.Addr, ":", b.StatsPort),
		AdminSocket: in("socket"), ControlSocket: in("control"), StateFile: in("server-state"),
		Log: haproxy.LogNowhere, NoPrometheus: true, DescriptorLimit: process.DescriptorLimit(),
	})
	rig.Must(t, err)
	client, err := marathon.NewClient(marathon.Options{Hosts: b.Hosts})
	rig.Must(t, err)
	store, err := files.OpenStore(b.ConfigPath(), b.Dir, 0)
	rig.Must(t, err)

	board, supervisor := status.NewBoard(log, nil), process.NewSupervisor(binary, b.ConfigPath(), in("master"), io.Discard, log)
	applier, _ := apply.New(apply.Options{
		HAProxy: supervisor, Store: store, AdminSocket: in("socket"), Binary: &binary, Version: binary.Version,
		RuntimeAPI: true, Board: board, Log: log,
	})
	options := pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: b.Groups, BindAddr: b.Addr}}
	loop := source.New(source.Options{
		Marathon: client, Lookup: lookup, Cluster: state.New(state.Options{Wanted: options.Wanted}), Builder: pipeline.New(options),
		Applier: applier, Certs: func() certs.Set { return certs.Set{} }, Board: board, Log: log,
	})
	var running sync.WaitGroup
	running.Go(func() { applier.Run(t.Context()) })
	running.Go(func() { loop.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		_ = supervisor.Stop(t.Context()) // the context has ended, so it does not wait for requests
		store.Close()
		for _, line := range lines.AllEntries() {
			if t.Failed() {
				t.Log(line.Message)
			}
		}
	})
	return b, lines
}

func TestSlowOrFailingDNSCostsNoOtherAppAndNoKnownAddress(t *testing.T) {
	t.Parallel()
	onAgent := func(name string) marathonsim.App {
		app := rig.App("/"+name, 1)
		app.Behaviour.Agents = []string{name + ".test"}
		return app
	}
	var broken atomic.Bool
	var failures atomic.Int64
	sim := rig.Marathon(t, onAgent("failing"))
	b, lines := serveWithLookup(t, sim, func(ctx context.Context, host string) ([]netip.Addr, error) {
		switch {
		case broken.Load() && host == "slow.test":
			<-ctx.Done()
			return nil, ctx.Err()
		case broken.Load() && host == "failing.test":
			failures.Add(1)
			return nil, errors.New("server misbehaving")
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	})
	port := func(id string) rig.Request { return b.Port(rig.ServicePort(t, sim, id, 0), "/") }
	port("/failing").AwaitApp("/failing")
	load := port("/failing").Load(1)

	broken.Store(true)
	rig.Must(t, sim.Deploy(onAgent("slow"), onAgent("quick")))
	port("/quick").AwaitApp("/quick")
	testbed.Eventually(t, func() error {
		if failures.Load() < 2 {
			return errors.New("the address has not expired yet")
		}
		return nil
	})
	rig.Must(t, sim.Scale("/failing", 2))
	port("/failing").AwaitTasks(sim.Tasks("/failing")...)

	broken.Store(false)
	port("/slow").AwaitApp("/slow")
	load.Stop()
	var log strings.Builder
	for _, line := range lines.AllEntries() {
		log.WriteString(line.Message)
	}
	for _, host := range []string{"failing.test", "slow.test"} {
		if n := strings.Count(log.String(), `"`+host+`" does not resolve`); n != 1 {
			t.Errorf("the log says %d times that %s does not resolve, want once", n, host)
		}
	}
}
