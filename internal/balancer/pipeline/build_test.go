package pipeline

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

func TestIncrementalBuildEqualsAFreshOne(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, seed))
			o := options(t, haproxy.Options{Maps: seed%2 == 0, KeepEmptyBackends: seed%3 == 0, GroupByVHost: seed%4 == 1})
			o.MaxPort = o.MinPort + 1 // so that apps compete for ports
			o.AwaitTasks = seed >= 12
			r, slots := newRun(t, o, "fastest"), make([]*labels.App, 6)
			for step := range 120 {
				switch i, roll := random.IntN(len(slots)), random.IntN(12); {
				case slots[i] == nil || roll < 4:
					slots[i] = randomApp(random, i)
				case roll == 4:
					slots[i] = nil
				case roll == 5:
					busy := []haproxy.BusyPort{{Addr: netip.MustParseAddrPort("127.0.0.1:10001"), Why: "is taken"}}
					r.feedback = r.feedback.WithBusy(busy[:random.IntN(2)])
				default:
					slots[i] = withTasks(slots[i], random.IntN(4))
				}
				apps := slices.DeleteFunc(slices.Clone(slots), func(app *labels.App) bool { return app == nil })
				if got, want := describe(r.builder.Build(r.input(apps...))), describe(New(o).Build(r.input(apps...))); got != want {
					t.Fatalf("step %d gave\n%s\na fresh builder\n%s", step, got, want)
				}
				if random.IntN(3) > 0 { // not every build gets applied
					r.apply(apps...)
				}
			}
		})
	}
}

func randomApp(random *rand.Rand, i int) *labels.App {
	choices := [][]string{
		{"0_VHOST", "a.test"}, {"0_VHOST", fmt.Sprint(i, ".test")}, {"0_VHOST", "a.test", "0_PATH", "/p"}, {"0_STICKY", "true"},
		{"0_BALANCE", "fastest"}, {"0_BACKEND_WEIGHT", "heavy"}, {"0_PORT", "10001"}, {"GROUP", "internal"}, {"0_AUTH", "r:u:$6$s$h"},
		{"DEPLOYMENT_GROUP", "pair", "DEPLOYMENT_STARTED_AT", fmt.Sprintf("2020-01-0%dT00:00:00", 1+i), "DEPLOYMENT_TARGET_INSTANCES", "2"},
	}
	pairs := slices.Concat(choices[random.IntN(len(choices))], choices[random.IntN(len(choices))])
	return newApp("/"+strings.Repeat("x", 1+i), (10000+i)*(i%2), random.IntN(4), pairs...)
}

func describe(result *Result) string {
	all := fmt.Sprintln(text(result), result.Config.Document.Maps, result.Config.Routes, result.Problems())
	for _, app := range result.Apps {
		all += fmt.Sprintln(app.Definition.ID, app.Excluded, app.LastGood, len(app.Services), len(app.Tasks))
	}
	return all
}

func TestOneTaskChangeReplacesOneSection(t *testing.T) {
	r, a, b := newRun(t, options(t, haproxy.Options{})), newApp("/a", 10001, 1), newApp("/b", 10002, 1)
	before := r.apply(a, b).Config.Document
	if r.apply(a, b).Config.Document != before {
		t.Error("no change made a new document")
	}
	var replaced []string
	for i, section := range r.apply(withTasks(a, 2), b).Config.Document.Sections {
		if section != before.Sections[i] {
			replaced = append(replaced, section.Kind+" "+section.Name)
		}
	}
	if !slices.Equal(replaced, []string{"backend a_10001"}) {
		t.Errorf("replaced %q", replaced)
	}
}

func TestFrameworkItselfIsNotServed(t *testing.T) {
	o := options(t, haproxy.Options{})
	o.FrameworkName = "lb"
	if result := newRun(t, o).apply(newApp("/lb", 10001, 1), newApp("/shop", 10002, 1)); len(result.Apps) != 1 || strings.Contains(text(result), "lb_10001") {
		t.Errorf("the config is\n%s", text(result))
	}
}

func TestTemplateMayNameTheBackendOfAnAppThatDoesNotParse(t *testing.T) {
	set, err := templates.Load(func(name string) string {
		return map[string]string{"HAPROXY_HTTP_FRONTEND_HEAD": "frontend in\n  mode http\n  default_backend shop_10001\n"}[name]
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, mistake := range [][]string{{"0_MODE", "x"}, {"0_PORT", "80a"}, {"0_AUTH", "open"}} {
		result := newRun(t, options(t, haproxy.Options{Templates: set})).apply(newApp("/shop", 10001, 1, mistake...))
		if config := text(result); !result.Apps[0].Excluded || !strings.Contains(config, "\nbackend shop_10001\n  mode http\n") || strings.Contains(config, "127.0.0.1:") {
			t.Errorf("with %q, want an empty backend and no more:\n%s", mistake, config)
		}
	}
}

func TestEarlierConfigTellsAgentsAddresses(t *testing.T) {
	r, app := newRun(t, options(t, haproxy.Options{})), newApp("/a", 10001, 1)
	if ReadInherited(nil, "").Serving || ReadInherited(r.apply().Config.Document, "").Serving {
		t.Error("a config without tasks counts as serving")
	}
	app.Tasks[0].Host = "agent-1.test"
	earlier := ReadInherited(r.apply(app).Config.Document, "")
	if !earlier.Serving || earlier.Address("agent-1.test") != app.Tasks[0].Addr || earlier.Address("agent-2.test").IsValid() {
		t.Errorf("read %+v", earlier)
	}
}

func BenchmarkOneTaskChangeAmong5000Apps(b *testing.B) {
	builder, in := New(options(b, haproxy.Options{Maps: true})), Input{Certs: []string{"/etc/ssl/cert.pem"}}
	for i := range 5000 {
		in.Apps = append(in.Apps, newApp(fmt.Sprintf("/app%04d", i), 20000+i, 3, "0_VHOST", fmt.Sprint(i, ".test")))
	}
	builder.Build(in)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		in.Apps[2500] = withTasks(in.Apps[2500], 2+i%2)
		builder.Build(in)
	}
}
