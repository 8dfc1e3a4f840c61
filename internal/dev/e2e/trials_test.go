package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// A labelTrial is one app with its labels, and what must then hold in traffic.
type labelTrial struct {
	name string
	// labels are pairs as for rig.App. They win over the vhost that each trial gets.
	labels []string
	edit   func(*marathonsim.App)
	check  func(trialProbe)
}

// runLabelTrials serves all trials on one balancer, each between two good apps
// that must stay untouched. A trial's text marks its traffic with X-Trial.
func runLabelTrials(t *testing.T, b *rig.Balancer, sim *marathonsim.Sim, trials []labelTrial, flags ...string) {
	t.Helper()
	probe := func(t *testing.T, name string) trialProbe {
		return trialProbe{T: t, b: b, sim: sim, id: "/" + name, host: name + ".test"}
	}
	good := func(i int) string { return fmt.Sprintf("n%02d-good", i) }
	tried := func(i int) string { return fmt.Sprintf("n%02d-tried", i) }
	for i := range len(trials) + 1 {
		rig.Must(t, sim.Load(rig.App("/"+good(i), 1, "0_VHOST", good(i)+".test")))
	}
	for i, trial := range trials {
		app := rig.App("/"+tried(i), 2, append([]string{"0_VHOST", tried(i) + ".test"}, trial.labels...)...)
		if trial.edit != nil {
			trial.edit(&app)
		}
		rig.Must(t, sim.Load(app))
	}
	b.Serve(flags...)
	for i, trial := range trials {
		t.Run(trial.name, func(t *testing.T) {
			trial.check(probe(t, tried(i)))
			probe(t, good(i)).untouched()
			probe(t, good(i+1)).untouched()
		})
	}
}

// A trialProbe sends requests to one app.
type trialProbe struct {
	*testing.T
	b        *rig.Balancer
	sim      *marathonsim.Sim
	id, host string
}

func (p trialProbe) http(path string) rig.Request { return p.b.HTTP(p.host, path) }

func (p trialProbe) port(index int) rig.Request {
	return p.b.Port(rig.ServicePort(p, p.sim, p.id, index), "/")
}

func (p trialProbe) answer(r rig.Request) rig.Response {
	p.Helper()
	response, err := r.Do()
	rig.Must(p, err)
	return response
}

// echo returns the request as the app got it.
func (p trialProbe) echo(r rig.Request) marathonsim.Echo {
	p.Helper()
	response := p.answer(r)
	if response.Echo.AppID != p.id {
		p.Fatalf("%s: status %d from %q, want an answer from %s", r, response.Status, response.Echo.AppID, p.id)
	}
	return response.Echo
}

func (p trialProbe) served(requests ...rig.Request) {
	p.Helper()
	for _, r := range requests {
		rig.Must(p, r.Spreads(p.sim.Tasks(p.id)...))
	}
}

func (p trialProbe) status(r rig.Request, want int) {
	p.Helper()
	rig.Must(p, r.HasStatus(want))
}

func (p trialProbe) unanswered(r rig.Request) {
	p.Helper()
	if response, err := r.Do(); err == nil {
		p.Errorf("%s: status %d, want no answer", r, response.Status)
	}
}

// same compares the values, joined by |.
func (p trialProbe) same(want string, got ...string) {
	p.Helper()
	if text := strings.Join(got, "|"); text != want {
		p.Errorf("got %q, want %q", text, want)
	}
}

// reported waits for a problem of the app that holds all the texts.
func (p trialProbe) reported(texts ...string) {
	p.Helper()
	p.b.AwaitLog(append(texts, p.id+": ")...)
}

func (p trialProbe) excluded(texts ...string) {
	p.Helper()
	p.status(p.http("/"), 503)
	p.unanswered(p.port(0))
	p.reported(texts...)
}

func (p trialProbe) untouched() {
	p.Helper()
	for _, r := range []rig.Request{p.http("/"), p.b.HTTPS(p.host, "/"), p.port(0)} {
		response := p.answer(r)
		if response.Echo.AppID != p.id || response.Echo.Header.Get("X-Trial")+response.Header.Get("X-Trial") != "" {
			p.Errorf("a good app is touched: %s: status %d, %v, %s", r, response.Status, response.Header, response.Body)
		}
	}
	p.served(p.port(0))
}

// saveUnder writes a file and its folders, and returns its path.
func saveUnder(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// asNotepadSaves gives text a BOM and CRLF, and no final newline.
func asNotepadSaves(text string) string {
	return "\ufeff" + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\r\n")
}
