package bench

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A proxy is a running balancer or Traefik.
type proxy struct {
	// Balancer gives the ports. For Traefik it is never started.
	*rig.Balancer
	b   *testing.B
	sim *marathonsim.Sim
	pid int
	// fillers counts the apps that the cluster began with, besides the probe.
	fillers int
	// samples is how often each time is measured. Traefik takes seconds to come to rest after each.
	samples int
	// putsListOff is how long after an event the proxy may still read a list because of it.
	putsListOff time.Duration
}

func newProxy(b *testing.B, sim *marathonsim.Sim) *proxy {
	p := &proxy{Balancer: rig.New(b, sim), b: b, sim: sim, fillers: len(sim.IDs()) - 1}
	p.Addr = "127.81.0.1"
	return p
}

func startOurs(b *testing.B, sim *marathonsim.Sim, flags ...string) *proxy {
	p := newProxy(b, sim)
	p.samples, p.putsListOff = 5, 33*time.Second
	p.Program = testbed.Program(b, "marathon-lb", "BENCH_BINARY")
	p.pid = p.Serve(flags...).PID()
	return p.awaitFirstRoute()
}

func startTraefik(b *testing.B, sim *marathonsim.Sim) *proxy {
	p := newProxy(b, sim)
	p.samples = 3
	cmd := exec.Command(testbed.Program(b, "traefik", "TEST_TRAEFIK"),
		fmt.Sprintf("--entrypoints.web.address=%s:%d", p.Addr, p.HTTPPort),
		"--providers.marathon.endpoint="+sim.URL(), "--providers.marathon.forceTaskHostname=true",
		"--providers.providersThrottleDuration=1ms",
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--log.level=ERROR")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.Dir, []string{}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	rig.Must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	p.pid = cmd.Process.Pid
	return p.awaitFirstRoute()
}

func (p *proxy) awaitFirstRoute() *proxy {
	p.HTTP(rig.VHost(probe), "/").AwaitApp(probe)
	rig.Must(p.b, p.sim.WaitStreams(p.b.Context(), 1))
	return p
}

func (p *proxy) process() procfs.Proc {
	process, err := procfs.NewProc(p.pid)
	rig.Must(p.b, err)
	return process
}

func (p *proxy) cpu() time.Duration {
	stat, err := p.process().Stat()
	rig.Must(p.b, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// peakMemory leaves out HAProxy, which is a process of its own.
func (p *proxy) peakMemory() float64 {
	status, err := p.process().NewStatus()
	rig.Must(p.b, err)
	return float64(status.VmHWM)
}

// awaitIdle waits until the proxy has finished the last change.
func (p *proxy) awaitIdle() {
	const quiet, idle = 1500 * time.Millisecond, 50 * time.Millisecond
	testbed.Eventually(p.b, func() error {
		fetches, cpu := p.sim.Requests(marathonsim.Fetches), p.cpu()
		time.Sleep(quiet)
		if p.sim.Requests(marathonsim.Fetches) != fetches || p.cpu()-cpu > idle {
			return fmt.Errorf("process %d is still at work", p.pid)
		}
		return nil
	})
}
