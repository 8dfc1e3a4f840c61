package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

const cheapAuth = "staff:ops:$6$salt$hash"

// numbered fills the format with each number below n, and puts spaces between.
func numbered(n int, format string) string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(words, " ")
}

// bigApp gives each port the same labels. They are pairs of a name without HAPROXY_{n}_ and
// a value, in which @ stands for the port's index.
func bigApp(ports, tasks int, pairs ...string) *labels.App {
	app := newApp("/big", 1, tasks)
	app.Definition.Ports = make([]marathon.Port, ports)
	for i := range ports {
		app.Definition.Ports[i].Service = 20000 + i
		for pair := range slices.Chunk(pairs, 2) {
			app.Definition.Labels[fmt.Sprintf("HAPROXY_%d_%s", i, pair[0])] = strings.ReplaceAll(pair[1], "@", fmt.Sprint(i))
		}
	}
	return withTasks(app, tasks)
}

func TestAppIsServedUpToEachLimitAndExcludedPastIt(t *testing.T) {
	comment := func(bytes int) string { return "\n#" + strings.Repeat("x", bytes) }
	const route, server = "  use_backend {backend} if {{ {sniMatch} }}", "  server {serverName} {host_ipv4}:{port}"
	hashed := func(format string) func(int) *labels.App {
		return func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", "a.t", "AUTH", "staff:ops:"+fmt.Sprintf(format, n)+"salt$hash")
		}
	}
	for name, c := range map[string]struct {
		app          func(n int) *labels.App
		within, past int
		label, limit string
		grouped      bool
	}{
		"vhosts": {app: func(n int) *labels.App { return bigApp(1, 1, "VHOST", numbered(n, "%d.t"), "AUTH", cheapAuth) },
			within: 2000, past: 2001, label: "HAPROXY_0_VHOST", limit: "is 2000"},
		"vhosts of several ports": {app: func(n int) *labels.App { return bigApp(n, 1, "VHOST", numbered(500, "%d.@.t")) },
			within: 4, past: 5, label: "HAPROXY_4_VHOST", limit: "is 2000"},
		"paths": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(100, "%d.t"), "PATH", "-i "+numbered(n, "/%d/"))
		},
			within: 100, past: 101, label: "HAPROXY_0_PATH", limit: "is 10000"},
		"ports": {app: func(n int) *labels.App { return bigApp(n, 1) }, within: 2000, past: 2001, limit: "2000 ports"},
		"a long path for each vhost": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(n, "%d.t"), "PATH", "/"+strings.Repeat("a", 60000))
		}, within: 60, past: 75, label: "HAPROXY_0_PATH", limit: "4 MiB"},
		"bind options for each grouped vhost": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(n, "%d.t"), "BIND_OPTIONS", "ciphers "+strings.Repeat("a", 60000))
		}, within: 60, past: 75, label: "HAPROXY_0_BIND_OPTIONS", limit: "4 MiB", grouped: true},
		"a template for each vhost": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(n, "%d.t"), "HTTPS_FRONTEND_ACL", route+comment(60000))
		}, within: 60, past: 75, label: "HAPROXY_0_HTTPS_FRONTEND_ACL", limit: "4 MiB"},
		"a template for each task": {app: func(n int) *labels.App { return bigApp(1, n, "BACKEND_SERVER_OPTIONS", server+comment(60000)) },
			within: 60, past: 75, label: "HAPROXY_0_BACKEND_SERVER_OPTIONS", limit: "4 MiB"},
		"a repeated placeholder": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(200, "%d.t"), "BACKEND_HEAD", "#"+strings.Repeat("{hostRegex}", n))
		}, within: 100, past: 5000, label: "HAPROXY_0_BACKEND_HEAD", limit: "4 MiB"},
		"lines": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", numbered(n, "%d.t"), "HTTPS_FRONTEND_ACL", route+strings.Repeat(comment(1), 99))
		}, within: 200, past: 201, label: "HAPROXY_0_HTTPS_FRONTEND_ACL", limit: "20000 lines"},
		"users": {app: func(n int) *labels.App { return bigApp(n, 1, "VHOST", "@.t", "AUTH", cheapAuth) },
			within: 400, past: 401, label: "HAPROXY_400_AUTH", limit: "2000000 rounds"},
		"users in a template": {app: func(n int) *labels.App {
			return bigApp(1, 1, "VHOST", "a.t", "AUTH", cheapAuth, "USERLIST_HEAD", numbered(n, "user u%d password $5$salt$hash\n"))
		}, within: 399, past: 400, label: "HAPROXY_0_USERLIST_HEAD", limit: "2000000 rounds"},
		"SHA-crypt": {app: hashed("$6$rounds=%d$"), within: 2000000, past: 2000001, label: "HAPROXY_0_AUTH", limit: "2000000 rounds"},
		"bcrypt":    {app: hashed("$2b$%d$"), within: 14, past: 15, label: "HAPROXY_0_AUTH", limit: "2000000 rounds"},
		"yescrypt":  {app: hashed("$y$j%cT$"), within: '9', past: 'F', label: "HAPROXY_0_AUTH", limit: "2000000 rounds"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			builder := New(options(t, haproxy.Options{GroupByVHost: c.grouped}))
			build := func(n int) *Result { return builder.Build(Input{Apps: []*labels.App{c.app(n), shop(1)}}) }
			if result := build(c.within); problem.Fatal(result.Problems()) || !strings.Contains(text(result), "backend big_20000") {
				t.Errorf("within the limit: problems %v", result.Problems())
			}
			result := build(c.past)
			if got := result.Problems(); len(got) != 1 || got[0].Label != c.label || !strings.Contains(got[0].Message, c.limit) {
				t.Errorf("past the limit: problems %v, want one of %q with %q", got, c.label, c.limit)
			}
			if config := text(result); !result.Apps[0].Excluded || strings.Contains(config, "big_") || !strings.Contains(config, "shop.test") {
				t.Error("past the limit, it is not just this app that is left out")
			}
		})
	}
}

func TestScalingUpNeverMakesAnOrdinaryAppTooLarge(t *testing.T) {
	app := bigApp(20, 250, "BACKEND_SERVER_OPTIONS", "  server {serverName} {host_ipv4}:{port} #"+strings.Repeat("x", 900))
	result := New(options(t, haproxy.Options{})).Build(Input{Apps: []*labels.App{app}})
	if size := len(text(result)); size < 4<<20 || len(result.Problems()) > 0 {
		t.Errorf("%d bytes, problems %v", size, result.Problems())
	}
}

func TestOneAppsProblemsDoNotBuryTheOthers(t *testing.T) {
	noisy := bigApp(1, 1, "VHOST", numbered(1000, "bad!%d")+" good.t")
	got := New(options(t, haproxy.Options{})).Build(Input{Apps: []*labels.App{noisy, shop(1, "0_VHOTS", "x")}}).Problems()
	if len(got) != problem.MostPerApp+2 || !strings.Contains(got[0].Message, "only the first 200") || got[len(got)-1].App != "/shop" {
		t.Errorf("%d problems, from %v to %v", len(got), got[0], got[len(got)-1])
	}
}

// hugeApps are at the limits or past them. Some come with a rival for their routes.
func hugeApps() map[string][]*labels.App {
	hosts := numbered(2000, "%d.t")
	rival := func(tasks int, pairs ...string) *labels.App {
		app := newApp("/a-rival", 10003, tasks, pairs...)
		app.Definition.Instances = 1
		return app
	}
	return map[string][]*labels.App{
		"6500 vhosts with AUTH":    {bigApp(1, 2, "VHOST", numbered(6500, "%d.t"), "AUTH", cheapAuth)},
		"100 ports of 5500 vhosts": {bigApp(100, 2, "VHOST", numbered(5500, "%d.@.t"))},
		"vhosts with AUTH":         {bigApp(1, 2, "VHOST", hosts, "AUTH", cheapAuth)},
		"vhosts with paths":        {bigApp(1, 2, "VHOST", hosts, "PATH", numbered(5, "/%d/"))},
		"vhosts with ports":        {bigApp(1, 2, "VHOST", "a.t "+numbered(1999, "a.t:%d"))},
		"wildcards":                {bigApp(1, 2, "VHOST", numbered(1000, "*.%d.t")+" "+numbered(1000, "a.%d.t"), "PATH", numbered(5, "/%d/"))},
		"paths":                    {bigApp(1, 2, "VHOST", "a.t", "PATH", numbered(9000, "/%d/"))},
		"a long path":              {bigApp(1, 2, "VHOST", numbered(50, "%d.t"), "PATH", "/"+strings.Repeat("A", 60000))},
		"a deep path":              {bigApp(1, 2, "VHOST", numbered(50, "%d.t"), "PATH", strings.Repeat("/a", 30000))},
		"ports":                    {bigApp(2000, 2, "VHOST", "@.t")},
		"networks":                 {bigApp(1, 2, "BACKEND_NETWORK_ALLOWED_ACL", strings.Repeat("127.0.0.1 ", 6000))},
		"removed directives":       {bigApp(1, 2, "MODE", "http", "BACKEND_HEAD", numbered(1500, "reqadd a%d:b\nhttp-request allow\n"))},
		"held routes":              {bigApp(1, 2, "VHOST", hosts), rival(1, "0_VHOST", hosts, "0_AUTH", cheapAuth)},
		"an awaited rival":         {bigApp(1, 2, "VHOST", hosts, "PATH", "/a"), rival(0, "0_VHOST", hosts, "0_PATH", "/b")},
	}
}

// BenchmarkBesideAHugeApp times what other apps wait for: its own first build, a kill and a
// new app. Each round makes the change and undoes it.
func BenchmarkBesideAHugeApp(b *testing.B) {
	modes := map[string]haproxy.Options{"rules": {}, "maps": {Maps: true}, "path maps": {Maps: true, MapPaths: true}, "grouped": {GroupByVHost: true}}
	small := shop(2)
	for shape, huge := range hugeApps() {
		for mode, o := range modes {
			o := options(b, o)
			o.AwaitTasks = true
			before := append(slices.Clip(huge), small)
			for change, states := range map[string][2][]*labels.App{
				"deployed": {before, {small}},
				"kill":     {before, append(slices.Clip(huge), withTasks(small, 1))},
				"new app":  {before, append(slices.Clip(before), newApp("/new", 10002, 1, "0_VHOST", "new.test"))},
			} {
				b.Run(shape+"/"+mode+"/"+change, func(b *testing.B) {
					builder, feedback := New(o), &Feedback{}
					apply := func(apps []*labels.App) {
						result := builder.Build(Input{Apps: apps, Feedback: feedback})
						feedback, _ = result.Applied(feedback), result.Problems()
					}
					apply(huge[:1])
					apply(before)
					for b.Loop() {
						apply(states[1])
						apply(states[0])
					}
				})
			}
		}
	}
}
