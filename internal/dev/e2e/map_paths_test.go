package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// A routeMaker draws apps and requests that meet each other in a few domains.
type routeMaker struct {
	*rand.Rand
	// oddWildcards allows wildcards that no key of a map can stand for.
	oddWildcards bool
}

func pickFrom[T any](m routeMaker, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m routeMaker) oneIn(n int) bool { return m.IntN(n) == 0 }

// customRules are pairs of a template and its text, in which @ stands for the domain.
var customRules = [][2]string{
	{"HTTP_FRONTEND_ACL", "acl host_{cleanedUpHostname} {hostMatch}\nuse_backend {backend} if host_{cleanedUpHostname} !{{ path_beg /b }}"},
	{"HTTP_FRONTEND_ACL", "use_backend {backend} if {{ hdr(host) -i b.@ x.a.@ }} {{ path_beg /a }}"},
	{"HTTP_FRONTEND_ACL", "use_backend {backend} if {{ hdr_end(host) -i .@ }} {{ path_beg /a/b }}"},
	{"HTTP_FRONTEND_ACL", "use_backend {backend} if {{ hdr(host) a.@ }} {{ path /b }} || {{ path /only/@ }}"},
	{"HTTP_FRONTEND_ACL", "use_backend {backend} if ! {{ hdr(host) a.@ }} {{ path /only/@ }}"},
	{"HTTP_FRONTEND_ACL", "http-request deny unless {{ hdr(host) a.@ }} or !{{ path /only/@ }}"},
	{"HTTP_FRONTEND_ACL", "http-request set-header X-Mark {backend} if {{ req.hdr(Host),lower -m str b.@ }}\nuse_backend {backend} if {{ {hostMatch} }}"},
	{"HTTP_FRONTEND_ACL", "redirect location /by/{backend} if {{ {hostMatch} }} {{ path_beg /a }}"},
	{"HTTP_FRONTEND_ACL_WITH_PATH", "acl mine_{backend} hdr(host) a.@\nacl mine_{backend} path /only/@\nhttp-request return status 202 if mine_{backend}"},
	{"HTTP_FRONTEND_ROUTING_ONLY", "http-request allow if host_{cleanedUpHostname} {{ path_beg /a }}\nuse_backend {backend} if host_{cleanedUpHostname}"},
	{"BACKEND_REDIRECT_HTTP_TO_HTTPS", "redirect scheme https code 308 if host_{cleanedUpHostname}"},
	{"HTTPS_FRONTEND_ACL", "use_backend {backend} if {{ {sniMatch} }} !{{ path_beg /b }}"},
	{"HTTPS_FRONTEND_ACL", "use_backend {backend} if {{ hdr(host) -i b.@ }} {{ path_beg /a }}"},
	{"HTTPS_FRONTEND_ACL_WITH_PATH", "http-request deny if {{ ssl_fc_sni x.a.@ }} {{ path_beg /b }}\nuse_backend {backend} if {{ {sniMatch} }} path_{backend}"},
}

func (m routeMaker) app(id, domain string) marathonsim.App {
	app := rig.App(id, 1)
	app.Ports = make([]marathonsim.Port, pickFrom(m, 1, 1, 1, 2))
	first := m.vhost()
	for port := range app.Ports {
		set := func(name, value string) {
			app.Labels[fmt.Sprint("HAPROXY_", port, "_", name)] = strings.ReplaceAll(value, "@", domain)
		}
		vhosts := first // two ports that start with one vhost share an ACL
		if m.oneIn(3) {
			vhosts += "," + m.vhost()
		}
		set("VHOST", vhosts)
		path := pickFrom(m, "", "", "", "/", "/a", "/a", "/a/b", "/ab /b", "/b /a/b/c")
		if m.oneIn(10) && (m.oddWildcards || !strings.Contains(vhosts, "*")) {
			path = pickFrom(m, "-i /A/b", "-m end /c")
		}
		if path != "" {
			set("PATH", path)
		}
		if m.oneIn(2) {
			set("BACKEND_WEIGHT", fmt.Sprint(m.IntN(5)-2))
		}
		if m.oneIn(7) {
			set("REDIRECT_TO_HTTPS", "true")
		}
		if m.oneIn(8) {
			set("AUTH", fmt.Sprint("realm", id, port, ":", pickFrom(m, "ops", "ops", "other"), ":", passwordHash))
		}
		for range pickFrom(m, 0, 0, 0, 0, 4) {
			rule := pickFrom(m, customRules...)
			set(rule[0], rule[1])
		}
	}
	return app
}

func (m routeMaker) vhost() string {
	switch {
	case m.oneIn(20):
		return "b.@:81"
	case m.oddWildcards && m.oneIn(10):
		return "*.a.@:81"
	}
	return pickFrom(m, "a.@", "a.@", "b.@", "b.@", "x.a.@", "y.x.a.@", "*.@", "*.a.@", "*.x.a.@", "*.3.2.1.x.a.@")
}

// A rawRequest is sent as it is, however odd.
type rawRequest struct{ host, sni, target, user string }

func (m routeMaker) request(domain string) rawRequest {
	name := func() string {
		return strings.ReplaceAll(pickFrom(m, "a.@", "a.@", "b.@", "b.@", "x.a.@", "x.a.@", "y.x.a.@", "z.y.x.a.@", "4.3.2.1.x.a.@", "c.@", "c.a.@",
			"@", pickFrom(m, "A.@", "X.a.@", ".a.@", "*.a.@", "a.@.", "xa.@", "a.@/a", "a.@:/a", "x.a.@:/a")), "@", domain)
	}
	r := rawRequest{sni: name(), user: pickFrom(m, "", "ops", "ops", "other")}
	if r.host = r.sni + pickFrom(m, "", "", "", ":81", ":82"); m.oneIn(10) {
		r.host = name()
	}
	r.target = pickFrom(m, "/", "/a", "/ab", "/a/", "/a/b", "/A/B", "/a/b/c", "/b", "/b?/a", "/c", "/only/"+domain, "/old", "/open/a", "*")
	return r
}

// answer words all that a client or a task can tell of where a request went.
func (r rawRequest) answer(t *testing.T, b *rig.Balancer, overTLS bool) string {
	t.Helper()
	port, method := b.HTTPPort, http.MethodGet
	if overTLS {
		port = b.HTTPSPort
	}
	if r.target == "*" {
		method = http.MethodOptions
	}
	conn, err := net.Dial("tcp", fmt.Sprint(b.Addr, ":", port))
	rig.Must(t, err)
	defer conn.Close()
	if overTLS {
		conn = tls.Client(conn, &tls.Config{ServerName: r.sni, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}})
	}
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Basic %s\r\n\r\n",
		method, r.target, r.host, base64.StdEncoding.EncodeToString([]byte(r.user+":sesame")))
	rig.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	defer response.Body.Close()
	var echo marathonsim.Echo
	_ = json.NewDecoder(response.Body).Decode(&echo) // HAProxy's own answers are no echo
	return fmt.Sprintln(response.StatusCode, response.Header["Location"], response.Header["Www-Authenticate"],
		echo.AppID, echo.PortIndex, echo.URI, echo.Header["X-Mark"])
}

// rulesBeforeTheApps rewrite, allow and add in a head, in today's words and in removed ones.
const rulesBeforeTheApps = `
  http-request set-path /a/b if { path /old }
  http-request allow if { path_beg /open }
  use_backend d0_app0_10000 if { path /c } { hdr_beg(host) b. }
  default_backend d1_app0_10000
`

func TestMapPathsAnswerAsTheRulesDo(t *testing.T) {
	t.Parallel()
	const domains, appsEach, requestsEach = 6, 8, 50
	for seed, c := range []struct {
		name         string
		flags, env   []string
		oddWildcards bool
	}{
		{name: "by SNI"},
		{name: "by host", flags: []string{"--route-https-by-host", "--access-log", "json"}},
		{name: "odd wildcards", oddWildcards: true},
		{name: "rules in the heads", env: []string{
			"HAPROXY_HTTP_FRONTEND_HEAD=" + rulesBeforeTheApps + `  reqadd X-Mark:\ head`,
			"HAPROXY_HTTPS_FRONTEND_HEAD=" + strings.NewReplacer("{", "{{", "}", "}}").Replace(rulesBeforeTheApps),
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m, sim := routeMaker{rand.New(rand.NewPCG(uint64(seed), 1)), c.oddWildcards}, rig.Marathon(t)
			byRules, byMaps := rig.New(t, sim), rig.New(t, sim)
			var requests []rawRequest
			for d := range domains {
				domain := fmt.Sprint("d", d, ".test")
				for i := range appsEach {
					byRules.Load(m.app(fmt.Sprint("/d", d, "/app", i), domain))
				}
				for range requestsEach {
					requests = append(requests, m.request(domain))
				}
			}
			named := strings.NewReplacer("d0_app0_10000", byRules.App("/d0/app0").Backend(), "d1_app0_10000", byRules.App("/d1/app0").Backend())
			for _, variable := range c.env {
				byRules.Env = append(byRules.Env, named.Replace(variable))
			}
			byMaps.Env, byMaps.Addr = byRules.Env, "127.0.0.2"
			byRules.Serve(c.flags...).WantMetric(rig.Errors, 0)
			byMaps.Serve(append(c.flags, "--map-paths")...).WantMetric(rig.Errors, 0)

			statuses := map[string]int{}
			for _, r := range requests {
				for _, overTLS := range []bool{false, true} {
					want := r.answer(t, byRules, overTLS)
					if got := r.answer(t, byMaps, overTLS); got != want {
						t.Fatalf("%+v, over TLS: %t\ngot  %swant %s\n%s", r, overTLS, got, want, byMaps.Config())
					}
					statuses[want[:3]]++
				}
			}
			if statuses["200"] < len(requests)/2 || statuses["301"] == 0 || statuses["401"] == 0 {
				t.Errorf("the requests met too few kinds of route: %v", statuses)
			}
			if kept, all := strings.Count(byMaps.Config(), "use_backend d"), strings.Count(byRules.Config(), "use_backend d"); kept > all*3/4 {
				t.Errorf("the maps have replaced too few rules: %d of %d are left", kept, all)
			}
		})
	}
}

func TestChangeOfMapEntriesTakesNoReload(t *testing.T) {
	forEachRouting(t, []string{"maps", "map paths"}, func(t *testing.T, flags ...string) {
		shop := func(labels ...string) marathonsim.App { return rig.WebApp("/shop", 1, labels...) }
		var many []string // more than one command holds
		for i := range 900 {
			many = append(many, fmt.Sprint("name-", i, ".many.test"))
		}
		sim := rig.Marathon(t, shop(), rig.App("/many", 1, "0_VHOST", strings.Join(many, ",")), rig.WebApp("/blog", 1))
		b := rig.Serve(t, sim, flags...)
		worker := b.Worker()
		loads := []*rig.Load{b.HTTP("blog.test", "/a/b").OnlyFrom("/blog"), b.HTTP(many[899], "/").Load(2), b.HTTPS(many[0], "/").Load(2)}

		b.Deploy(shop("0_VHOST", "store.test,shop2.test"))
		b.HTTPS("shop2.test", "/").AwaitApp("/shop")
		b.WantRoute("store.test", "/", "/shop")
		b.WantNoRoute("shop.test", "/")
		b.AwaitLog("changed without a reload", `"shop.test`)

		if slices.Contains(flags, "--map-paths") {
			b.Deploy(shop("0_VHOST", "blog.test,*.store.test", "0_PATH", "/cart", "0_REDIRECT_TO_HTTPS", "true"))
			b.HTTPS("a.b.store.test", "/cart").AwaitApp("/shop")
			b.HTTPS("blog.test", "/cart/1").WantApp("/shop")
			b.HTTP("blog.test", "/cart/1").WantStatus(301)
			b.WantNoRoute("a.store.test", "/")
		}
		b.Deploy(shop("0_VHOST", "last.test"))
		b.HTTPS("last.test", "/").AwaitApp("/shop")
		b.WantRoute("blog.test", "/cart", "/blog")
		for _, load := range loads {
			load.Stop()
		}
		if b.Worker() != worker {
			t.Errorf("HAProxy has reloaded: %q", b.StatusJSON().ReloadReasons())
		}

		b.AddApp("/new") // the files have the entries too
		b.WantRoute("last.test", "/", "/shop")
		b.WantNoRoute("store.test", "/")
	})
}
