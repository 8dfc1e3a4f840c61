package e2e

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// The clients in these tests are only named in headers. Nothing is sent to them.
const (
	trustedProxy = "127.0.7.1"
	officeClient = "192.0.2.7"
	otherClient  = "198.51.100.1"
)

var trustProxies = []string{"--trusted-proxies", "127.0.7.0/24,2001:db8::/64"}

func viaProxy(r rig.Request, forwardedFor string) rig.Request {
	return r.SentFrom(trustedProxy).With("X-Forwarded-For", forwardedFor)
}

func wantForwarded(t *testing.T, echo marathonsim.Echo, want string) {
	t.Helper()
	rig.WantText(t, want, fmt.Sprint(echo.Header["X-Forwarded-For"], echo.Header["X-Forwarded-Proto"]))
}

func TestTrustedProxiesTellTheClientAndItsScheme(t *testing.T) {
	forEachRouting(t, []string{"rules", "maps", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/shop", 1, "0_VHOST", "shop~"), rig.App("/office", 1, "0_VHOST", "office~", "0_BACKEND_NETWORK_ALLOWED_ACL", "192.0.2.0/24"),
			rig.App("/own", 1, "0_VHOST", "own~", "0_REDIRECT_TO_HTTPS", "true",
				"0_BACKEND_REDIRECT_HTTP_TO_HTTPS", "http-request redirect scheme https code 308 if !{{ ssl_fc }} host_{cleanedUpHostname}"))
		mixes := loadEveryMix(b)
		b.Serve(append(flags, trustProxies...)...)

		for _, r := range []rig.Request{b.HTTP("office~", "/"), b.HTTPS("office~", "/"), b.App("/office").Port(0), b.AppID("/office", "/")} {
			viaProxy(r, officeClient).WantApp("/office")
			viaProxy(r, officeClient+", "+otherClient).WantStatus(403)
			r.With("X-Forwarded-For", officeClient).WantStatus(403)
		}
		shop := b.HTTP("shop~", "/")
		for forwardedFor, client := range map[string]string{
			"10.0.0.1, " + officeClient:                           officeClient,
			"10.0.0.1, " + officeClient + ", 127.0.7.2":           officeClient,
			"10.0.0.1," + officeClient + ",2001:db8::1,127.0.7.2": officeClient,
			officeClient + ":4711":                                officeClient,
			"2001:db8:1::7":                                       "2001:db8:1::7",
			"[2001:db8:1::7]:4711, [2001:db8::1]:80":              "2001:db8:1::7",
			officeClient + ", unknown":                            trustedProxy,
		} {
			wantForwarded(t, viaProxy(shop, forwardedFor).WantApp("/shop"), "["+client+"] []")
		}
		forged := func(r rig.Request) rig.Request {
			return r.With("X-Forwarded-For", officeClient).With("X-Forwarded-Proto", "https")
		}
		wantForwarded(t, forged(shop).WantApp("/shop"), "[127.0.0.1] []")
		wantForwarded(t, forged(b.HTTPS("shop~", "/")).WantApp("/shop"), "[127.0.0.1] [https]")
		wantForwarded(t, forged(b.HTTPS("shop~", "/")).SentFrom(trustedProxy).WantApp("/shop"), "["+officeClient+"] [https]")
		echo := forged(shop).SentFrom(trustedProxy).WantApp("/shop")
		wantForwarded(t, echo, "["+officeClient+"] [https]")
		rig.WantText(t, "443", echo.Header["X-Forwarded-Port"]...)

		forged(b.HTTP("own~", "/")).WantStatus(308)
		forged(b.HTTP("own~", "/")).SentFrom(trustedProxy).WantApp("/own")
		for _, m := range mixes {
			host := m.hosts[len(m.hosts)-1]
			m.check(t, b, host)
			r := forged(b.HTTP(host, "/in"))
			if m.redirect {
				r.WantStatus(301)
				r.SentFrom(trustedProxy).With("X-Forwarded-Proto", "http").WantStatus(301)
			}
			if r = r.SentFrom(trustedProxy); m.auth {
				r.WantStatus(401)
			}
			r.As("ops", "sesame").WantApp(m.id)
		}
		rig.WantMatches(t, explainAt(t, b, b.Expand("http://mix8~/")), `\A\S+ is redirected to https by /mix8\.$`, "--trusted-proxies")
	})
}

// A rawConn sends several requests over one connection.
type rawConn struct {
	t *testing.T
	net.Conn
}

func dialFrom(t *testing.T, from string, b *rig.Balancer, port int) rawConn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", fmt.Sprint(b.Addr, ":", port))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return rawConn{t, conn}
}

func (c rawConn) announcing(client string) rawConn {
	_, err := fmt.Fprintf(c, "PROXY TCP4 %s 127.0.0.1 4711 443\r\n", client)
	rig.Must(c.t, err)
	return c
}

func (c rawConn) overTLS(name string) rawConn {
	return rawConn{c.t, tls.Client(c.Conn, &tls.Config{ServerName: name, InsecureSkipVerify: true})}
}

// get returns the status 0 if there is no answer.
func (c rawConn) get(host string, headers ...string) (status int, echo marathonsim.Echo) {
	_, _ = fmt.Fprintf(c, "GET / HTTP/1.1\r\n%s\r\n\r\n", strings.Join(append(headers, "Host: "+host), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return 0, echo
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&echo) // HAProxy's own answers are no echo
	return response.StatusCode, echo
}

func TestEachRequestOfAProxysConnectionHasItsOwnClient(t *testing.T) {
	t.Parallel()
	b := newWithOneThread(t, rig.WebApp("/shop", 1, "0_RATE_LIMIT", "1/1h"))
	b.Env = append(b.Env, "HAPROXY_DEFAULTS_EXTRA=timeout http-keep-alive 1m")
	log := accessLog{t: t, b: b.Serve(append(trustProxies, "--access-log", "json")...)}
	conn := dialFrom(t, trustedProxy, b, b.HTTPPort)
	for i, client := range []string{officeClient, otherClient, "", officeClient} {
		var headers []string
		if client != "" {
			headers = append(headers, "X-Forwarded-For: "+client)
		}
		status, _ := conn.get("shop.test", headers...)
		if got := log.next().Client; got != cmp.Or(client, trustedProxy) || status != []int{200, 200, 200, 429}[i] {
			t.Errorf("request %d is logged for %s, and has the status %d", i, got, status)
		}
	}
}

func TestTrustedProxiesSendThePROXYProtocol(t *testing.T) {
	forEachRouting(t, []string{"rules", "grouped"}, func(t *testing.T, flags ...string) {
		office := []string{"0_BACKEND_NETWORK_ALLOWED_ACL", "192.0.2.0/24"}
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/shop", 1, "0_VHOST", "shop~"), rig.App("/db", 1, office...), passedThrough("/vault", append(office, "0_VHOST", "vault~")...))
		b.Serve(slices.Concat(flags, trustProxies, []string{"--proxy-protocol"})...)
		shop, vault := b.Expand("shop~"), b.Expand("vault~")
		from := func(client string, port int) rawConn { return dialFrom(t, trustedProxy, b, port).announcing(client) }

		forged := []string{"X-Forwarded-For: " + otherClient, "X-Forwarded-Proto: https"}
		_, echo := from(officeClient, b.HTTPPort).get(shop, forged...)
		wantForwarded(t, echo, "["+officeClient+"] []")
		_, echo = from(officeClient, b.HTTPSPort).overTLS(shop).get(shop, forged...)
		wantForwarded(t, echo, "["+officeClient+"] [https]")
		wantForwarded(t, b.HTTPS("shop~", "/").WantApp("/shop"), "[127.0.0.1] [https]")

		for client, want := range map[string]string{officeClient: "/db /vault", otherClient: " "} {
			_, db := from(client, b.App("/db").ServicePort(0)).get("db")
			_, passed := from(client, b.HTTPSPort).overTLS(vault).get(vault)
			rig.WantText(t, want, db.AppID+" "+passed.AppID)
		}
		if status, _ := dialFrom(t, "127.0.0.1", b, b.HTTPPort).announcing(officeClient).get(shop); status == 200 {
			t.Error("a client has been believed")
		}
		b.HTTP("shop~", "/").SentFrom(trustedProxy).WantNoAnswer()
		b.Stats("/_haproxy_health_check").SentFrom(trustedProxy).WantStatus(200)
		rig.WantMatches(t, explainAt(t, b, "https://"+shop), `\A\S+ goes to /shop\.$`)
	})
}
