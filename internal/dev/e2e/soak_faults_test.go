package e2e

import (
	"fmt"
	"syscall"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func (s *soak) marathonFault() (name string, heal func()) {
	answers := []marathonsim.Fault{
		marathonsim.HTML(), marathonsim.Body("{}"), marathonsim.CutShort(), marathonsim.Status(403), marathonsim.RetryAfter(time.Hour),
	}
	switch choice := s.IntN(10); choice {
	case 0, 1, 2, 3, 4:
		heal := s.sim.Break(marathonsim.Fetches, answers[choice])
		return fmt.Sprint("bad answer ", choice), func() {
			s.sim.Emit(1, "deployment_success", nil)
			rig.AwaitRequests(s.t, s.sim, marathonsim.Fetches, 1)
			heal()
		}
	case 5:
		return "stale answers", s.sim.HoldAnswers(marathonsim.Fetches).Release
	case 6:
		unmute := s.sim.MuteEvents()
		return "lost events", func() { unmute(); s.sim.CloseStreams() }
	case 7:
		return "election", func() {
			s.sim.Elect(s.sim.Leader())
			rig.AwaitRequests(s.t, s.sim, marathonsim.ListApps, 1)
			s.sim.RestoreResults()
		}
	case 8:
		s.sim.EmitRaw("data: {\r\n\r\n")
		return "burst", func() { s.sim.Emit(2000, "status_update_event", map[string]any{"appId": "/plain"}) }
	}
	s.sim.BreakOnce(marathonsim.GetApp, marathonsim.Hang())
	return "hung fetch", func() {}
}

// machineFault makes trouble beside the balancer, which no request may notice.
func (s *soak) machineFault() (name string, heal func()) {
	switch s.IntN(5) {
	case 0:
		return "stuck reloads", s.reuseAPortWhileReloadsAreStuck()
	case 1:
		s.cert = rig.NewCert(s.t, "plain.test")
		s.writeCert(s.cert)
		return "renewal", func() { s.b.App("/plain").HTTPS("/").AwaitCert(s.cert) }
	case 2:
		s.writeCert(rig.Cert{Certificate: rig.NewCert(s.t, "plain.test").Certificate, Key: s.cert.Key})
		return "botched renewal", func() {
			s.b.AwaitError("", "", soakCert)
			s.b.App("/plain").HTTPS("/").WantCert(s.cert)
			s.writeCert(s.cert)
			s.b.AwaitNoError("")
		}
	case 3:
		return "new template", s.markAnswers()
	}
	s.editTemplate("  no-such-directive\n")
	return "bad template", func() {
		s.b.AwaitError("", "", "the old templates stay")
		s.markAnswers()()
	}
}

// reuseAPortWhileReloadsAreStuck deletes an app, and gives the ports of its tasks to another.
func (s *soak) reuseAPortWhileReloadsAreStuck() (heal func()) {
	id := soakPassing[s.IntN(len(soakPassing))]
	if _, exists := s.sim.Info(id); !exists {
		s.comeOrGo(id)
		s.b.App(id).AwaitServed()
	}
	s.checks.On("hold")
	s.comeOrGo(id)
	s.awaitRemoved(id)
	rig.Must(s.t, s.sim.Scale("/plain", len(s.sim.Tasks("/plain"))+2))
	s.b.App("/plain").AwaitServed()
	s.watchers[id].Progress()
	return func() { s.checks.Off("hold") }
}

const soakCert = "site.pem"

// writeCert is not atomic, as many a renewal is not.
func (s *soak) writeCert(cert rig.Cert) { testbed.WriteFile(s.t, s.files, soakCert, cert.PEM()) }

func (s *soak) editTemplate(text string) {
	testbed.WriteFile(s.t, s.files, "HAPROXY_BACKEND_HTTP_OPTIONS", text)
	s.b.Signal(syscall.SIGHUP)
}

// markAnswers changes a template, and returns a function that waits for its effect.
func (s *soak) markAnswers() (await func()) {
	mark := fmt.Sprint(s.Uint32())
	s.editTemplate("  http-response add-header X-Mark " + mark + "\n")
	return func() {
		rig.Await(s.t, "the new template is in use", func() bool { return s.b.App("/plain").HTTP("/").Get().Header.Get("X-Mark") == mark })
	}
}

// outage takes something away from HAProxy. Requests may fail until it is replaced.
func (s *soak) outage() (name string, heal func()) {
	switch s.IntN(4) {
	case 0:
		return "restart", s.restart()
	case 1: // that fails requests only if a reload is under way, but one may be
		s.b.EmptyStateFolder()
		return "state folder emptied", func() {
			awaitStateFolder(s.t, s.b, "haproxy.cfg", "socket", "master.sock", "marathon-lb.sock")
			s.b.AwaitNoError("")
			s.awaitOneWorker() // no command could reach the old one, so it may still retry a dead task
		}
	}
	worker := s.b.Worker()
	heal = func() {
		s.b.AwaitGone(worker)
		s.b.AwaitReady()
	}
	if s.IntN(4) == 0 {
		s.b.Hang(worker)
		return "worker hung", heal
	}
	rig.Must(s.t, syscall.Kill(worker, []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[s.IntN(2)]))
	return "worker killed", heal
}

// restart starts a successor while the old process drains a request.
func (s *soak) restart() (heal func()) {
	old, finish := s.b, s.b.App("/plain").HTTP("/").Hold()
	old.Signal(syscall.SIGTERM)
	awaitPortsClosed(s.t, old)
	s.b = old.Successor().Serve(s.flags...)
	rig.Must(s.t, finish())
	return func() { old.AwaitExit(0) }
}
