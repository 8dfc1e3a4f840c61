package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestVHostLabelsRoute(t *testing.T) {
	runRoutingCases(t, map[string]routingCase{
		"spaces in lists are ignored": ignoresSpaces,
		"every mix of labels":         routesEveryMix,
		"weights order the rules":     ordersByWeight,
		"more than 64 paths":          takesManyPaths,
		"ports in the Host header":    ignoresPorts,
		"wildcards":                   matchesWildcards,
		"an own rule beside the map":  takesOwnRules,
		"values stay text":            keepsValuesText,
		"proxypass":                   stripsPrefixes,
		"revproxy and redir":          rewritesLocations,
		"headers":                     setsHeaders,
		"allowed networks":            allowsNetworks,
	}, "rules", "maps", "map paths", "grouped", "grouped maps", "grouped map paths", "by host", "by host maps", "by host map paths")
}

func ignoresSpaces(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/lists", 1, "GROUP", " internal , external ,", "0_VHOST", " One~ ,, two~, ", "0_BALANCE", " leastconn "))
	return func(_ *testing.T, b *rig.Balancer) {
		b.WantRoute("one~", "/", "/lists")
		b.WantRoute("two~", "/", "/lists")
		b.HTTP("TWO~", "/").WantApp("/lists")
		b.WantNoRoute("three~", "/")
	}
}

// A labelMix is one choice of the labels that select routing templates.
type labelMix struct {
	id                   string
	hosts                []string
	path, auth, redirect bool
}

func loadEveryMix(b *rig.Balancer) (mixes []labelMix) {
	for i := range 16 {
		name := fmt.Sprint("mix", i)
		m := labelMix{"/" + name, []string{name + "~", name + "-b~"}[:1+i&1], i&2 != 0, i&4 != 0, i&8 != 0}
		labels := []string{"0_VHOST", strings.Join(m.hosts, ","), "0_REDIRECT_TO_HTTPS", fmt.Sprint(m.redirect)}
		if m.path {
			labels = append(labels, "0_PATH", "-i /other /in")
		}
		if m.auth {
			labels = append(labels, "0_AUTH", "Staff only:ops:"+passwordHash)
		}
		b.Load(rig.App(m.id, 1, labels...))
		mixes = append(mixes, m)
	}
	return mixes
}

func routesEveryMix(_ *testing.T, b *rig.Balancer) routingCheck {
	mixes := loadEveryMix(b)
	return func(t *testing.T, b *rig.Balancer) {
		for _, m := range mixes {
			for _, host := range m.hosts {
				m.check(t, b, host)
			}
		}
	}
}

func (m labelMix) check(t *testing.T, b *rig.Balancer, host string) {
	requests := b.HTTPAndHTTPS(host, "/IN/x?q=1")
	if m.redirect {
		requests[0].WantStatus(301)
		rig.WantText(t, b.Expand("https://"+host+"/IN/x?q=1"), requests[0].Get().Header.Get("Location"))
		requests = requests[1:]
	}
	for _, r := range requests {
		if m.auth {
			rig.WantText(t, `Basic realm="Staff only"`, r.Get().Header.Get("WWW-Authenticate"))
			r.As("ops", "wrong").WantStatus(401)
			r = r.As("ops", "sesame")
		}
		r.WantApp(m.id)
	}
	if m.path {
		b.WantNoRoute(host, "/out")
	}
}

func ordersByWeight(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/order/a-root", 1, "0_VHOST", "order~"))
	b.Load(rig.App("/order/b-api", 1, "0_VHOST", "order~", "0_PATH", "/api"))
	b.Load(rig.App("/order/c-shadowed", 1, "0_VHOST", "order~", "0_PATH", "/api/v1"))
	b.Load(rig.App("/order/d-heavy", 1, "0_VHOST", "order~", "0_PATH", "/api/v2", "0_BACKEND_WEIGHT", "2"))
	b.Load(rig.App("/order/e-twin", 1, "0_VHOST", "order~"))
	b.Load(rig.App("/order/f-last", 1, "0_VHOST", "last~", "0_PATH", "/", "0_BACKEND_WEIGHT", "-5"))
	return func(_ *testing.T, b *rig.Balancer) {
		b.WantRoute("order~", "/", "/order/a-root")
		b.WantRoute("order~", "/api/v1", "/order/b-api")
		b.WantRoute("order~", "/api/v2", "/order/d-heavy")
		b.WantRoute("last~", "/", "/order/f-last") // after a miss in the map
		b.AwaitWarning("/order/c-shadowed", "HAPROXY_0_PATH", "/order/b-api", "BACKEND_WEIGHT")
		b.AwaitWarning("/order/e-twin", "HAPROXY_0_VHOST", "/order/a-root")
	}
}

func takesManyPaths(_ *testing.T, b *rig.Balancer) routingCheck {
	paths := "-i"
	for i := range 150 {
		paths += fmt.Sprintf(" /p%d/", i)
	}
	b.Load(rig.App("/paths", 1, "0_VHOST", "paths~,*.paths~", "0_PATH", paths))
	return func(_ *testing.T, b *rig.Balancer) {
		for _, i := range []int{0, 59, 60, 61, 149} {
			b.WantRoute("paths~", fmt.Sprintf("/P%d/", i), "/paths")
			b.WantRoute("x.paths~", fmt.Sprintf("/P%d/", i), "/paths")
		}
		b.WantNoRoute("paths~", "/p150/")
	}
}

func ignoresPorts(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/ports/a-any", 1, "0_VHOST", "ports~"))
	b.Load(rig.App("/ports/b-named", 1, "0_VHOST", "ports~:8080"))
	b.Load(rig.App("/ports/c-free", 1, "0_VHOST", "free~"))
	b.Load(rig.App("/ports/d-literal", 1, "0_VHOST", "[::1]"))
	return func(_ *testing.T, b *rig.Balancer) {
		b.WantRoute("free~:8080", "/", "/ports/c-free")
		b.WantRoute("ports~", "/", "/ports/a-any")
		b.WantRoute("ports~:80", "/", "/ports/a-any")
		b.WantRoute("ports~:80800", "/", "/ports/a-any")
		b.HTTP("ports~:8080", "/").WantApp("/ports/b-named")
		b.HTTP("[::1]:8080", "/").WantApp("/ports/d-literal")
	}
}

func matchesWildcards(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/wild/a-all", 1, "0_VHOST", "*.wild~", "0_BACKEND_WEIGHT", "9", "0_AUTH", "staff:ops:"+passwordHash))
	b.Load(rig.App("/wild/b-deep", 1, "0_VHOST", "*.deep.wild~"))
	b.Load(rig.App("/wild/c-exact", 1, "0_VHOST", "www.wild~"))
	return func(_ *testing.T, b *rig.Balancer) {
		for _, r := range append(b.HTTPAndHTTPS("x.wild~", "/"), b.HTTPAndHTTPS("x.y.wild~:8000", "/")...) {
			r.WantStatus(401)
			r.As("ops", "sesame").WantApp("/wild/a-all")
		}
		b.WantRoute("x.deep.wild~", "/", "/wild/b-deep")
		b.WantRoute("www.wild~", "/", "/wild/c-exact")
		b.WantNoRoute("wild~", "/")
		b.WantNoRoute("notwild~", "/")
	}
}

func takesOwnRules(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/own", 1, "0_VHOST", "own~", "0_HTTP_FRONTEND_ACL", "  use_backend {backend} if {{ hdr(x-own) yes }}"))
	return func(_ *testing.T, b *rig.Balancer) {
		b.HTTP("elsewhere.test", "/").With("X-Own", "yes").WantApp("/own")
		b.HTTP("own~", "/").WantStatus(503)
		b.HTTPS("own~", "/").WantApp("/own")
	}
}

func keepsValuesText(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/text/realm", 1, "0_VHOST", "realm~", "0_AUTH", "it's #1 for $PATH:ops:"+passwordHash))
	b.Load(rig.App("/text/path", 1, "0_VHOST", `path~,quo"te#~`, "0_PATH", "/it's #x /after"))
	b.Load(rig.App("/text/redir", 1, "0_VHOST", "percent~", "0_HTTP_BACKEND_REDIR", "/a%20b#%[src]"))
	b.Load(rig.App("/text/prefix", 1, "0_VHOST", "prefix~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/v1.0(", "0_HTTP_BACKEND_REVPROXY_PATH", "/it's%20"))
	b.Load(rig.App("/text/line", 1, "0_VHOST", "line~", "0_PATH", "/\n  http-request deny"))
	return func(t *testing.T, b *rig.Balancer) {
		for i := range 2 {
			rig.WantText(t, `Basic realm="it's #1 for $PATH"`, b.HTTPAndHTTPS("realm~", "/")[i].Get().Header.Get("WWW-Authenticate"))
			rig.WantText(t, "/a%20b#%[src]", b.HTTPAndHTTPS("percent~", "/")[i].Get().Header.Get("Location"))
			rig.WantText(t, "/x", b.HTTPAndHTTPS("prefix~", "/v1.0(/x")[i].Get().Echo.URI)
			rig.WantText(t, "/v1x0(/x", b.HTTPAndHTTPS("prefix~", "/v1x0(/x")[i].Get().Echo.URI)
			rig.WantText(t, "/it's%20/x", b.HTTPAndHTTPS("prefix~", "/?redirect=/x")[i].Get().Header.Get("Location"))
		}
		b.WantRoute("path~", "/it's", "/text/path")
		b.WantRoute("path~", "/after", "/text/path")
		b.WantNoRoute("line~", "/")
		b.AwaitError("/text/line", "HAPROXY_0_PATH", "line break")
	}
}

func stripsPrefixes(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/pass/one", 1, "0_VHOST", "pass~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app"))
	b.Load(rig.App("/pass/two", 1, "0_VHOST", "pass-a~,pass-b~", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app"))
	b.Load(rig.App("/pass/none", 1, "0_MODE", "http", "0_HTTP_BACKEND_PROXYPASS_PATH", "/app"))
	return func(t *testing.T, b *rig.Balancer) {
		for path, want := range map[string]string{"/app": "/", "/APP/x?q=1": "/x?q=1", "/app?q=1": "/?q=1", "/x/app": "/x/app"} {
			for host, wantHost := range map[string]string{"pass~:81": "pass~", "pass-b~:81": "pass-b~:81"} {
				for _, r := range b.HTTPAndHTTPS(host, path) {
					echo := r.Get().Echo
					rig.WantText(t, b.Expand(wantHost+want), echo.Host+echo.URI)
				}
			}
		}
		r := b.App("/pass/none").Port(0)
		r.Host = "client.test"
		rig.WantText(t, "client.test", r.Get().Echo.Host)
	}
}

func rewritesLocations(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/rev/two", 1, "0_VHOST", "rev-a~,rev-b~", "0_HTTP_BACKEND_REVPROXY_PATH", "/app", "0_HTTP_BACKEND_REDIR", "/home"))
	b.Load(rig.App("/rev/one", 1, "0_VHOST", "rev-c~", "0_HTTP_BACKEND_REVPROXY_PATH", `/app\3`, "0_HTTP_BACKEND_REDIR", "/home"))
	return func(t *testing.T, b *rig.Balancer) {
		for _, host := range []string{"rev-a~", "rev-b~", "rev-c~"} {
			for _, r := range b.HTTPAndHTTPS(host, "/") {
				r.WantStatus(301)
				rig.WantText(t, "/home", r.Get().Header.Get("Location"))
			}
			for location, want := range map[string]string{
				"/login?q=1": "/app/login?q=1", "https://" + host + ":8443/login": "/app/login",
				"https://other.test/x": "https://other.test/x", "//other.test/x": "//other.test/x",
			} {
				for _, r := range b.HTTPAndHTTPS(host, "/x?redirect="+url.QueryEscape(b.Expand(location))) {
					rig.WantText(t, want, r.Get().Header.Get("Location"))
				}
			}
		}
	}
}

func setsHeaders(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/hsts", 1, "0_VHOST", "hsts~", "0_USE_HSTS", "yes"))
	b.Load(rig.App("/no-hsts", 1, "0_VHOST", "no-hsts~", "0_USE_HSTS", "1"))
	return func(t *testing.T, b *rig.Balancer) {
		for i, want := range []string{fmt.Sprint(b.HTTPPort, " "), fmt.Sprint(b.HTTPSPort, " https")} {
			r := b.HTTPAndHTTPS("hsts~", "/")[i].SentFrom("127.0.0.7")
			response := r.Get()
			sent := response.Echo.Header
			rig.WantText(t, r.From, sent.Get("X-Forwarded-For"))
			rig.WantText(t, want, sent.Get("X-Forwarded-Port")+" "+sent.Get("X-Forwarded-Proto"))
			rig.WantText(t, "max-age=15768000", response.Header.Get("Strict-Transport-Security"))
			rig.WantText(t, "", b.HTTPAndHTTPS("no-hsts~", "/")[i].Get().Header.Get("Strict-Transport-Security"))
		}
	}
}

func allowsNetworks(_ *testing.T, b *rig.Balancer) routingCheck {
	b.Load(rig.App("/net/http", 1, "0_VHOST", "net~", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9 127.0.1.0/24"))
	b.Load(rig.App("/net/tcp", 1, "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.9 127.0.1.0/24"))
	return func(_ *testing.T, b *rig.Balancer) {
		for _, r := range append(b.HTTPAndHTTPS("net~", "/"), b.App("/net/http").Port(0), b.AppID("/net/http", "/")) {
			r.WantStatus(403)
			r.SentFrom("127.0.0.9").WantApp("/net/http")
			r.SentFrom("127.0.1.5").WantApp("/net/http")
		}
		b.App("/net/tcp").Port(0).WantNoAnswer()
		b.App("/net/tcp").Port(0).SentFrom("127.0.1.5").WantApp("/net/tcp")
	}
}
