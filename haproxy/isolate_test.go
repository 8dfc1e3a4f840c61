package haproxy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// A script is a validator's verdict on the text of a config.
type script func(config string) []Alert

// refusing alerts on each line with the word, and names the line if told to.
func refusing(word string, withLine bool) script {
	return func(config string) (alerts []Alert) {
		for i, line := range strings.Split(config, "\n") {
			if strings.Contains(line, word) {
				if alerts = append(alerts, Alert{Text: "no " + word}); withLine {
					alerts[len(alerts)-1].Line = i + 1
				}
			}
		}
		return alerts
	}
}

// isolated returns the ids that get the blame. The check of number failAt reaches no verdict.
func isolated(t *testing.T, c *Config, verdict script, failAt int) (blamed []string, checks int, err error) {
	refusals, err := c.Isolate(t.Context(), func(_ context.Context, doc *conf.Document) ([]Alert, error) {
		if checks++; checks == failAt {
			return nil, context.DeadlineExceeded
		}
		return verdict(string(doc.Bytes())), nil
	}, verdict(string(c.Document.Bytes())))
	for _, r := range refusals {
		blamed = append(blamed, r.Problem.App+" "+r.Problem.Label)
	}
	return blamed, checks, err
}

// crowd has 128 apps, of which those at the given places have a BALANCE of "fastest".
func crowd(bad ...int) (apps []labels.App) {
	for i := range 128 {
		apps = append(apps, sampleApp(fmt.Sprintf("/%03d", i), 10000+i, 1))
		if slices.Contains(bad, i) {
			apps[i].Definition.Labels["HAPROXY_0_BALANCE"] = "fastest"
		}
	}
	return apps
}

func TestIsolateFindsBadAppsInFewChecks(t *testing.T) {
	c := configOf(rendererWith(t, Options{}), crowd(5, 100)...)
	for withLine, most := range map[bool]int{true: 4, false: 30} {
		blamed, checks, err := isolated(t, c, refusing("fastest", withLine), 0)
		if want := []string{"/005 HAPROXY_0_BALANCE", "/100 HAPROXY_0_BALANCE"}; err != nil || !slices.Equal(blamed, want) || checks > most {
			t.Errorf("with lines %v: blamed %q in %d checks (%v), want %q in at most %d", withLine, blamed, checks, err, want, most)
		}
	}
}

func TestIsolateBlamesNobodyWithoutAVerdict(t *testing.T) {
	apps := crowd(5)[:16]
	apps[5].Definition.Labels["HAPROXY_0_FRONTEND_BACKEND_GLUE"] = "  use_backend {backend}"
	c := configOf(rendererWith(t, Options{}, "BACKEND_HEAD", "backend {backend}\n  balance {balance}"), apps...)
	for _, withLine := range []bool{true, false} {
		_, checks, _ := isolated(t, c, refusing("fastest", withLine), 0)
		for failAt := 1; failAt <= checks; failAt++ {
			if blamed, _, err := isolated(t, c, refusing("fastest", withLine), failAt); blamed != nil || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("check %d of %d failed: blamed %q (%v)", failAt, checks, blamed, err)
			}
		}
	}
}

func TestIsolateBlamesNobodyForARefusalThatDoesNotRepeat(t *testing.T) {
	c := configOf(rendererWith(t, Options{}), crowd()[:4]...)
	accept := func(context.Context, *conf.Document) ([]Alert, error) { return nil, nil }
	if refusals, err := c.Isolate(t.Context(), accept, []Alert{{Text: "once"}}); refusals != nil || err == nil {
		t.Errorf("got %v, %v", refusals, err)
	}
}

func TestIsolateBlamesTheNewerOfTwoThatClash(t *testing.T) {
	older, newer := sampleApp("/z", 10001, 1, "BACKEND_HEAD", "  id 7"), sampleApp("/a", 10000, 1, "BACKEND_HEAD", "  id 7")
	newer.Definition.ConfiguredAt = time.Unix(1, 0)
	second := func(config string) []Alert { // as HAProxy does, it names the later line
		alerts := refusing("id 7\x00", true)(strings.ReplaceAll(config, "  id 7\n", "id 7\x00\n"))
		return alerts[min(1, len(alerts)):]
	}
	blamed, _, err := isolated(t, configOf(rendererWith(t, Options{}), newer, older), second, 0)
	if want := []string{"/a HAPROXY_0_BACKEND_HEAD"}; err != nil || !slices.Equal(blamed, want) {
		t.Errorf("blamed %q (%v), want %q", blamed, err, want)
	}
}

func TestIsolateTellsAGlobalTemplateFromAnApp(t *testing.T) {
	undeclared := func(config string) []Alert {
		if strings.Count(config, "if private") > strings.Count(config, "acl private") {
			return refusing("if private", true)(config)
		}
		return nil
	}
	for name, c := range map[string]struct {
		global, pairs []string
		verdict       script
		want          string
	}{
		"a shared head":          {[]string{"HTTP_FRONTEND_HEAD", "  frob"}, nil, refusing("frob", true), "HAPROXY_HTTP_FRONTEND_HEAD is at fault"},
		"a template of services": {[]string{"BACKEND_HEAD", "  frob"}, nil, refusing("frob", true), "HAPROXY_BACKEND_HEAD is at fault"},
		"beside an app's own": {[]string{"BACKEND_HEAD", "  frob"}, []string{"FRONTEND_HEAD", "  maxconn 1"},
			refusing("frob", false), "the global templates are at fault"},
		"a value within a good one": {[]string{"BACKEND_HEAD", "backend {backend}\n  balance {balance}"}, []string{"BALANCE", "frob"},
			refusing("frob", true), "[/a HAPROXY_0_BALANCE]"},
		"an app's own breaks a good one": {[]string{"BACKEND_HEAD", "  acl private path /", "BACKEND_HTTP_OPTIONS", "  http-request deny if private"},
			[]string{"MODE", "http", "BACKEND_HEAD", "backend {backend}"}, undeclared, "[/a HAPROXY_0_BACKEND_HEAD]"},
	} {
		blamed, _, err := isolated(t, configOf(rendererWith(t, Options{}, c.global...), sampleApp("/a", 10000, 1, c.pairs...)), c.verdict, 0)
		_, global := errors.AsType[*TemplateError](err)
		if got := fmt.Sprint(blamed, err); !strings.Contains(got, c.want) || global == (blamed != nil) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestRefusalHidesThePasswordHash(t *testing.T) {
	c := configOf(rendererWith(t, Options{}), sampleApp("/a", 10000, 1, "VHOST", "a.test", "AUTH", "staff:ops:sesame"))
	validate := func(_ context.Context, doc *conf.Document) ([]Alert, error) {
		return refusing("sesame", true)(string(doc.Bytes())), nil
	}
	alerts, _ := validate(t.Context(), c.Document)
	refusals, err := c.Isolate(t.Context(), validate, alerts)
	if err != nil || len(refusals) != 1 || strings.Contains(refusals[0].Problem.Message, "sesame") {
		t.Errorf("got %v, %v", refusals, err)
	}
}

// tablesMissing refuses, one at a time and with no line, each use of a table that the config lacks.
func tablesMissing(config string) []Alert {
	for line := range strings.Lines(config) {
		if table, uses := strings.CutPrefix(line, "  stick on src table "); uses && !strings.Contains(config, "backend "+table) {
			return []Alert{{Text: "no such table"}}
		}
	}
	return nil
}

func TestIsolateRefusesJustTheBadAppsAndThoseThatNeedThem(t *testing.T) {
	const apps = 100
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		needs := make([][]int, apps) // no app has the table of the number apps
		cluster := webApps(apps, func(i int) []string {
			head := fmt.Sprintf("backend table%d\nbackend {backend}\n  mode http\n", i)
			for random.IntN(5) < 2 {
				needs[i] = append(needs[i], min(apps, random.IntN(apps+10)))
				head += fmt.Sprintf("  stick on src table table%d\n", needs[i][len(needs[i])-1])
			}
			return []string{"BACKEND_HEAD", head}
		})
		var want []string
		for lost, grown := map[int]bool{apps: true}, true; grown; {
			grown = false
			for i := range apps {
				if !lost[i] && slices.ContainsFunc(needs[i], func(n int) bool { return lost[n] }) {
					lost[i], grown, want = true, true, append(want, webID(i)+" HAPROXY_0_BACKEND_HEAD")
				}
			}
		}
		blamed, _, err := isolated(t, configOf(rendererWith(t, Options{}), cluster...), tablesMissing, 0)
		if slices.Sort(blamed); err != nil || !slices.Equal(blamed, distinct(want)) {
			t.Errorf("seed %d: blamed %q (%v), want %q", seed, blamed, err, distinct(want))
		}
	}
}
