package inspect

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A trace reads the rules themselves, so it shares no reasoning with the code
// that decides which apps keep their place.
func TestAppsWithoutTasksChangeNoAnswerOfAnother(t *testing.T) {
	kept := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, seed))
		renderer, err := haproxy.NewRenderer(haproxy.Options{
			Version: conf.Oldest, Dir: "/etc/haproxy", Maps: seed&1 != 0, GroupByVHost: seed&2 != 0, RouteHTTPSByHost: seed&6 == 4})
		if err != nil {
			t.Fatal(err)
		}
		in := pipeline.Input{Certs: []string{"cert.pem"}}
		for i := range 3 {
			in.Apps = append(in.Apps, randomRoutes(random, i))
		}
		options := pipeline.Options{Renderer: renderer, Labels: labels.Options{Groups: []string{everyGroup}}}
		without := pipeline.New(options).Build(in).Config
		options.AwaitTasks = true
		with := pipeline.New(options).Build(in).Config
		kept += len(with.Routes) - len(without.Routes)

		got := answers(with.Document)
		for request, want := range answers(without.Document) {
			if got[request] != want {
				t.Fatalf("seed %d: %s gets %q, want %q, from\n%s", seed, request, got[request], want, with.Document.Bytes())
			}
		}
	}
	if kept < 150 {
		t.Errorf("only %d apps have kept their place", kept)
	}
}

func randomRoutes(random *rand.Rand, i int) *labels.App {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	host := func() string {
		return pick("x.test", "x.test:81", "a.x.test", "a.x.test:81", "b.a.x.test", "*.x.test", "*.x.test:81", "*.a.x.test", "y.test")
	}
	def := &marathon.App{ID: fmt.Sprint("/app", i), Instances: 1, Ports: []marathon.Port{{Service: 10000 + i}}, Labels: map[string]string{
		"HAPROXY_0_VHOST": host() + pick("", "", ","+host()), "HAPROXY_0_PATH": pick("", "", "/a", "/a/b", "-i /A", "/b /c"),
		"HAPROXY_0_BACKEND_WEIGHT": pick("", "", "-2", "-1", "2"), "HAPROXY_0_AUTH": pick("", "", "", "r:u:$6$s$h"),
		"HAPROXY_0_REDIRECT_TO_HTTPS": pick("", "", "", "true"),
	}}
	maps.DeleteFunc(def.Labels, func(_, value string) bool { return value == "" })
	app := &labels.App{Definition: def}
	if random.IntN(2) == 0 {
		app.Tasks = []labels.Task{{Addr: netip.MustParseAddr("127.0.0.1"), Task: marathon.Task{Host: "127.0.0.1", Ports: []int{31000}}}}
	}
	return app
}

// answers says what becomes of each request that a rule matches.
func answers(doc *conf.Document) map[string]string {
	all := map[string]string{}
	for _, frontend := range []string{httpFrontend, httpsFrontend} {
		for _, name := range []string{"x.test", "a.x.test", "c.x.test", "b.a.x.test", "c.a.x.test", "y.test"} {
			for _, target := range []string{"/", "/a", "/A", "/a/b", "/c", ":81/", ":81/a", ":81/a/b"} {
				port, path, _ := strings.Cut(target, "/")
				t := &trace{doc: doc, request: request{host: known(name + port), path: known("/" + path), maps: doc.Maps}}
				if frontend == httpsFrontend {
					t.tls, t.sni = yes, known(name)
				}
				t.walk(sectionNamed(doc, frontend, "frontend"))
				switch key := frontend + " " + name + target; {
				case t.reply != nil:
					all[key] = t.reply.effect()
				case t.backend != nil:
					all[key] = fmt.Sprint(t.backend.Name, ", password: ", t.challenge != nil)
				}
			}
		}
	}
	return all
}
