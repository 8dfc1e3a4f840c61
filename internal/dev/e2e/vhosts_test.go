package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestVHostLabelsRoute(t *testing.T) {
	runSiteCases(t, map[string]siteCase{
		"lists are forgiven their spaces": siteForgivesLists,
		"every mix of labels":             siteRoutesEveryMix,
		"weights order the rules":         siteOrdersByWeight,
		"more than 64 paths":              siteTakesManyPaths,
		"ports in the Host header":        siteIgnoresPorts,
		"wildcards":                       siteMatchesWildcards,
		"an own rule beside the map":      siteTakesOwnRules,
		"values stay text":                siteKeepsValuesText,
		"proxypass":                       siteStripsPrefixes,
		"revproxy and redir":              siteRewritesLocations,
		"headers":                         siteSetsHeaders,
		"allowed networks":                siteAllowsNetworks,
	}, "rules", "maps", "grouped", "grouped maps", "by host", "by host maps")
}

func siteForgivesLists(s site) func(site) {
	s.add("/lists", "GROUP", " internal , external ,", "0_VHOST", " One~ ,, two~, ", "0_BALANCE", " leastconn ")
	return func(s site) {
		s.routes("one~", "/", "/lists")
		s.routes("two~", "/", "/lists")
		s.must(s.HTTP(s.host("TWO~"), "/").Reaches("/lists"))
		s.unrouted("three~", "/")
	}
}

// A siteMix is one choice of the labels that select routing templates.
type siteMix struct {
	id                   string
	hosts                []string
	path, auth, redirect bool
}

func siteRoutesEveryMix(s site) func(site) {
	var mixes []siteMix
	for i := range 16 {
		name := fmt.Sprint("mix", i)
		m := siteMix{"/" + name, []string{name + "~", name + "-b~"}[:1+i&1], i&2 != 0, i&4 != 0, i&8 != 0}
		labels := []string{"0_VHOST", strings.Join(m.hosts, ","), "0_REDIRECT_TO_HTTPS", fmt.Sprint(m.redirect)}
		if m.path {
			labels = append(labels, "0_PATH", "-i /other /in")
		}
		if m.auth {
			labels = append(labels, "0_AUTH", "Staff only:ops:"+siteHash)
		}
		s.add(m.id, labels...)
		mixes = append(mixes, m)
	}
	return func(s site) {
		for _, m := range mixes {
			for _, host := range m.hosts {
				m.check(s, host)
			}
		}
	}
}

func (m siteMix) check(s site, host string) {
	requests := s.both(host, "/IN/x?q=1")
	if m.redirect {
		s.must(requests[0].HasStatus(301))
		s.same("Location", s.get(requests[0]).Header.Get("Location"), "https://"+host+"/IN/x?q=1")
		requests = requests[1:]
	}
	for _, r := range requests {
		if m.auth {
			s.same("the challenge", s.get(r).Header.Get("WWW-Authenticate"), `Basic realm="Staff only"`)
			s.must(r.As("ops", "wrong").HasStatus(401))
			r = r.As("ops", "sesame")
		}
		s.must(r.Reaches(m.id))
	}
	if m.path {
		s.unrouted(host, "/out")
	}
}

func siteOrdersByWeight(s site) func(site) {
	s.add("/order/a-root", "0_VHOST", "order~")
	s.add("/order/b-api", "0_VHOST", "order~", "0_PATH", "/api")
	s.add("/order/c-shadowed", "0_VHOST", "order~", "0_PATH", "/api/v1")
	s.add("/order/d-heavy", "0_VHOST", "order~", "0_PATH", "/api/v2", "0_BACKEND_WEIGHT", "2")
	s.add("/order/e-twin", "0_VHOST", "order~")
	s.add("/order/f-last", "0_VHOST", "last~", "0_PATH", "/", "0_BACKEND_WEIGHT", "-5")
	return func(s site) {
		s.routes("order~", "/", "/order/a-root")
		s.routes("order~", "/api/v1", "/order/b-api")
		s.routes("order~", "/api/v2", "/order/d-heavy")
		s.routes("last~", "/", "/order/f-last") // after a miss in the map
		s.AwaitLog("/order/c-shadowed: HAPROXY_0_PATH", "/order/b-api", "BACKEND_WEIGHT")
		s.AwaitLog("/order/e-twin: HAPROXY_0_VHOST", "/order/a-root")
	}
}

func siteTakesManyPaths(s site) func(site) {
	paths := "-i"
	for i := range 150 {
		paths += fmt.Sprintf(" /p%d/", i)
	}
	s.add("/paths", "0_VHOST", "paths~,*.paths~", "0_PATH", paths)
	return func(s site) {
		for _, i := range []int{0, 59, 60, 61, 149} {
			s.routes("paths~", fmt.Sprintf("/P%d/", i), "/paths")
			s.routes("x.paths~", fmt.Sprintf("/P%d/", i), "/paths")
		}
		s.unrouted("paths~", "/p150/")
	}
}

func siteIgnoresPorts(s site) func(site) {
	s.add("/ports/a-any", "0_VHOST", "ports~")
	s.add("/ports/b-named", "0_VHOST", "ports~:8080")
	s.add("/ports/c-free", "0_VHOST", "free~")
	s.add("/ports/d-literal", "0_VHOST", "[::1]")
	return func(s site) {
		s.routes("free~:8080", "/", "/ports/c-free")
		s.routes("ports~", "/", "/ports/a-any")
		s.routes("ports~:80", "/", "/ports/a-any")
		s.routes("ports~:80800", "/", "/ports/a-any")
		s.must(s.HTTP(s.host("ports~:8080"), "/").Reaches("/ports/b-named"))
		s.must(s.HTTP("[::1]:8080", "/").Reaches("/ports/d-literal"))
	}
}

func siteMatchesWildcards(s site) func(site) {
	s.add("/wild/a-all", "0_VHOST", "*.wild~", "0_BACKEND_WEIGHT", "9", "0_AUTH", "staff:ops:"+siteHash)
	s.add("/wild/b-deep", "0_VHOST", "*.deep.wild~")
	s.add("/wild/c-exact", "0_VHOST", "www.wild~")
	return func(s site) {
		for _, r := range append(s.both("x.wild~", "/"), s.both("x.y.wild~:8000", "/")...) {
			s.must(r.HasStatus(401))
			s.must(r.As("ops", "sesame").Reaches("/wild/a-all"))
		}
		s.routes("x.deep.wild~", "/", "/wild/b-deep")
		s.routes("www.wild~", "/", "/wild/c-exact")
		s.unrouted("wild~", "/")
		s.unrouted("notwild~", "/")
	}
}

func siteTakesOwnRules(s site) func(site) {
	s.add("/own", "0_VHOST", "own~", "0_HTTP_FRONTEND_ACL", "  use_backend {backend} if {{ hdr(x-own) yes }}")
	return func(s site) {
		s.must(s.HTTP("elsewhere.test", "/").With("X-Own", "yes").Reaches("/own"))
		s.must(s.HTTP(s.host("own~"), "/").HasStatus(503))
		s.must(s.HTTPS(s.host("own~"), "/").Reaches("/own"))
	}
}

func siteKeepsValuesText(s site) func(site) {
	s.add("/text/realm", "0_VHOST", "realm~", "0_AUTH", "it's #1 for $PATH:ops:"+siteHash)
	s.add("/text/path", "0_VHOST", `path~,quo"te#~`, "0_PATH", "/it's #x /after")
	s.add("/text/redir", "0_VHOST", "percent~", "0_HTTP_BACKEND_REDIR", "/a%20b#%[src]")
	s.add("/text/prefix", "0_VHOST", "prefix~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/v1.0(", "0_HTTP_BACKEND_REVPROXY_PATH", "/it's%20")
	s.add("/text/line", "0_VHOST", "line~", "0_PATH", "/\n  http-request deny")
	return func(s site) {
		for i := range 2 {
			s.same("the challenge", s.get(s.both("realm~", "/")[i]).Header.Get("WWW-Authenticate"), `Basic realm="it's #1 for $PATH"`)
			s.same("Location", s.get(s.both("percent~", "/")[i]).Header.Get("Location"), "/a%20b#%[src]")
			s.same("the URI", s.get(s.both("prefix~", "/v1.0(/x")[i]).Echo.URI, "/x")
			s.same("the URI", s.get(s.both("prefix~", "/v1x0(/x")[i]).Echo.URI, "/v1x0(/x")
			s.same("Location", s.get(s.both("prefix~", "/?redirect=/x")[i]).Header.Get("Location"), "/it's%20/x")
		}
		s.routes("path~", "/it's", "/text/path")
		s.routes("path~", "/after", "/text/path")
		s.unrouted("line~", "/")
		s.AwaitLog("/text/line: HAPROXY_0_PATH", "line break")
	}
}

func siteStripsPrefixes(s site) func(site) {
	s.add("/pass/one", "0_VHOST", "pass~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app")
	s.add("/pass/two", "0_VHOST", "pass-a~,pass-b~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app")
	s.add("/pass/none", "0_MODE", "http", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app")
	return func(s site) {
		for path, want := range map[string]string{"/app": "/", "/APP/x?q=1": "/x?q=1", "/app?q=1": "/?q=1", "/x/app": "/x/app"} {
			for host, wantHost := range map[string]string{"pass~:81": "pass~", "pass-b~:81": "pass-b~:81"} {
				for _, r := range s.both(host, path) {
					echo := s.get(r).Echo
					s.same("the request", echo.Host+echo.URI, wantHost+want)
				}
			}
		}
		r := s.own("/pass/none")
		r.Host = "client.test"
		s.same("Host", s.get(r).Echo.Host, "client.test")
	}
}

func siteRewritesLocations(s site) func(site) {
	s.add("/rev/two", "0_VHOST", "rev-a~,rev-b~", "0_HTTP_BACKEND_REVPROXY_PATH", "/app", "0_HTTP_BACKEND_REDIR", "/home")
	s.add("/rev/one", "0_VHOST", "rev-c~", "0_HTTP_BACKEND_REVPROXY_PATH", `/app\3`, "0_HTTP_BACKEND_REDIR", "/home")
	return func(s site) {
		for _, host := range []string{"rev-a~", "rev-b~", "rev-c~"} {
			for _, r := range s.both(host, "/") {
				s.must(r.HasStatus(301))
				s.same("Location", s.get(r).Header.Get("Location"), "/home")
			}
			for location, want := range map[string]string{
				"/login?q=1": "/app/login?q=1", "https://" + host + ":8443/login": "/app/login",
				"https://other.test/x": "https://other.test/x", "//other.test/x": "//other.test/x",
			} {
				for _, r := range s.both(host, "/x?redirect="+url.QueryEscape(s.host(location))) {
					s.same("Location", s.get(r).Header.Get("Location"), want)
				}
			}
		}
	}
}

func siteSetsHeaders(s site) func(site) {
	s.add("/hsts", "0_VHOST", "hsts~", "0_USE_HSTS", "yes")
	s.add("/no-hsts", "0_VHOST", "no-hsts~", "0_USE_HSTS", "1")
	return func(s site) {
		for i, want := range []string{fmt.Sprint(s.HTTPPort, " "), fmt.Sprint(s.HTTPSPort, " https")} {
			r := s.both("hsts~", "/")[i]
			r.From = "127.0.0.7"
			response := s.get(r)
			sent := response.Echo.Header
			s.same("X-Forwarded-For", sent.Get("X-Forwarded-For"), r.From)
			s.same("the port and protocol", sent.Get("X-Forwarded-Port")+" "+sent.Get("X-Forwarded-Proto"), want)
			s.same("HSTS", response.Header.Get("Strict-Transport-Security"), "max-age=15768000")
			s.same("HSTS", s.get(s.both("no-hsts~", "/")[i]).Header.Get("Strict-Transport-Security"), "")
		}
	}
}

func siteAllowsNetworks(s site) func(site) {
	s.add("/net/http", "0_VHOST", "net~", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9 127.0.1.0/24")
	s.add("/net/tcp", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9 127.0.1.0/24")
	from := func(r rig.Request, address string) rig.Request {
		r.From = address
		return r
	}
	return func(s site) {
		for _, r := range append(s.both("net~", "/"), s.own("/net/http"), s.AppID("/net/http", "/")) {
			s.must(r.HasStatus(403))
			s.must(from(r, "127.0.0.9").Reaches("/net/http"))
			s.must(from(r, "127.0.1.5").Reaches("/net/http"))
		}
		s.refuses(s.own("/net/tcp"))
		s.must(from(s.own("/net/tcp"), "127.0.1.5").Reaches("/net/tcp"))
	}
}
