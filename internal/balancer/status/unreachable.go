package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/inspect"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
	"github.com/marathonlb/marathon-lb/labels"
)

// judge gives a service its state.
func (v *view) judge(s *Service) {
	app, why := v.apps[s.App], v.whyUnreachable(s)
	if app != nil && !slices.ContainsFunc(app.Services, func(own labels.MarathonService) bool { return own.Backend() == s.Backend }) {
		app = nil // it has given up this port
	}
	switch {
	case !s.InConfig && s.hasTask(outNotInConfig):
		s.State = Omitted
	case why == "":
		s.State = Up
	case app == nil && s.Pending == Unconfirmed && len(s.Tasks) > 0:
		s.State, s.outage = Down, why
	case app == nil: // it has gone, or Marathon has yet to say whether it should have tasks
		s.State = Down
	case !slices.ContainsFunc(app.Sources, func(source *labels.App) bool { return source.Definition.Instances > 0 }):
		s.State = Suspended
	case v.watched.started[s.Backend]:
		s.State, s.outage = Down, why
	default:
		s.State, s.outage = Starting, why
	}
	if app != nil {
		s.deployedAt = deployedAt(app)
	}
}

func (s *Service) hasTask(reason string) bool {
	return slices.ContainsFunc(s.Tasks, func(task Task) bool { return task.Reason == reason })
}

func deployedAt(app *pipeline.App) time.Time {
	var times []time.Time
	for _, source := range app.Sources {
		times = append(times, source.Definition.ConfiguredAt, source.Definition.ScaledAt)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// whyUnreachable names the cause and the fix if no task gets a service's requests. It
// holds no count, so that it stays the same, and is logged once, while tasks come and go.
func (v *view) whyUnreachable(s *Service) string {
	cluster := "Marathon"
	if !appid.IsMain(s.App) {
		cluster = "the cluster " + appid.Cluster(s.App)
	}
	switch {
	case len(s.Tasks) == 0:
		return "it has no task, though it should have one; see in " + cluster + " why none starts"
	case slices.ContainsFunc(s.Tasks, func(task Task) bool { return task.State == inspect.In }):
		return whyNoServer(v.Servers[s.Backend], s.Route)
	case s.hasTask(outWaiting):
		return "HAProxy does not have its tasks yet, because " + v.whyNotLoaded()
	}
	var reasons []string
	fix := "see in " + cluster + " why none is fit to serve"
	for _, task := range s.Tasks {
		if reasons = append(reasons, task.Reason); task.State == inspect.Draining {
			fix = "start another task, or use `marathon-lb ctl undrain`"
		}
	}
	return fmt.Sprintf("every task is out (%s); %s", someOf(reasons), fix)
}

func (v *view) whyNotLoaded() string {
	if v.Waiting == "" {
		return "it runs a config that was edited by hand; SIGHUP undoes that"
	}
	return v.Waiting
}

const recovering = "its tasks have failed HAProxy's health check, and have yet to pass it often enough"

// whyNoServer is empty if any of the servers takes requests, or if HAProxy has not told of them.
func whyNoServer(servers []stats.Server, route inspect.Route) string {
	var checks, statuses []string
	for _, server := range servers {
		switch {
		case server.State == stats.Up, server.State == stats.Unconfirmed:
			return ""
		case server.State != stats.Down:
			statuses = append(statuses, server.Status)
		case strings.Contains(server.Status, "/"): // as in DOWN 1/2, whose last check has passed
			checks = append(checks, recovering)
		default:
			checks = append(checks, problem.Quote(server.Check)) // part of it is the task's own answer
		}
	}
	switch {
	case slices.Contains(checks, recovering):
		return recovering
	case route.BackendProto.TLS() && slices.ContainsFunc(checks, func(check string) bool { return strings.Contains(check, "Layer6") }):
		return fmt.Sprintf("the TLS handshake with its tasks fails (%s); %s", someOf(checks), handshakeFix(route))
	case len(checks) > 0:
		return fmt.Sprintf("its tasks fail HAProxy's health check (%s); fix the app, its health check or the network to its agents", someOf(checks))
	case len(statuses) > 0:
		return fmt.Sprintf("HAProxy has its servers in %s; undo that with `set server … state ready` on its socket", someOf(statuses))
	}
	return ""
}

// handshakeFix names every cause, since HAProxy's health check does not tell them apart.
func handshakeFix(r inspect.Route) string {
	if r.BackendCAFile == "" && r.BackendTLSName == "" {
		return fmt.Sprintf("they must speak %s, or fix HAPROXY_%d_BACKEND_PROTO", r.BackendProto, r.PortIndex)
	}
	return fmt.Sprintf("they must speak %s with an unexpired certificate that can be %s, or fix HAPROXY_%d_BACKEND_CA_FILE or HAPROXY_%[3]d_BACKEND_TLS_NAME",
		r.BackendProto, r.Verification(), r.PortIndex)
}

// someOf lists the first few different texts.
func someOf(texts []string) string {
	const most = 3
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	if len(texts) > most {
		texts = append(texts[:most], "…")
	}
	return strings.Join(texts, "; ")
}
