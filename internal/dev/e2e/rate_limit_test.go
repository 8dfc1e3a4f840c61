package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// awaitOwnCounts waits until a worker no longer expects counts from an earlier one. Before that, HAProxy 2.6 hands none on.
func awaitOwnCounts(t *testing.T, b *rig.Balancer) {
	const finished = 0x3 // the flags for local and remote peers
	flags := regexp.MustCompile(`id=marathon_lb_limits .*flags=0x([0-9a-f]+)`)
	rig.Await(t, "the peers have finished learning", func() bool {
		m := append(flags.FindStringSubmatch(b.Admin("show peers")), "", "")
		set, _ := strconv.ParseUint(m[1], 16, 32)
		return set&finished == finished
	})
}

func TestRateLimitCountsEachClientOfEachServiceAcrossReloads(t *testing.T) {
	forEachRouting(t, []string{"rules", "map paths", "grouped"}, func(t *testing.T, flags ...string) {
		b := rig.New(t, rig.Marathon(t))
		b.Load(rig.App("/api", 1, "0_VHOST", "api~", "0_RATE_LIMIT", "4/1h", "0_BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.0/8"),
			rig.App("/other", 1, "0_VHOST", "other~", "0_RATE_LIMIT", "1 / h", "0_BACKEND_HEAD", "  stick-table type ip size 1k\n  stick on src"),
			rig.App("/free", 1, "0_VHOST", "free~"), rig.App("/db", 1, "0_RATE_LIMIT", "1/1h"), rig.App("/bad", 1, "0_VHOST", "bad~", "0_RATE_LIMIT", "100"))
		b.Serve(flags...)
		b.AwaitWarning("/db", "HAPROXY_0_RATE_LIMIT", "tcp mode")
		b.AwaitError("/bad", "HAPROXY_0_RATE_LIMIT", "such as 100/10s")
		worker := b.Worker()
		rig.Must(t, b.Sim.Scale("/api", 2))
		b.App("/api").AwaitServers()
		wantWorker(t, b, worker)

		ways := []rig.Request{b.HTTP("api~", "/"), b.HTTPS("api~", "/"), b.App("/api").Port(0), b.AppID("/api", "/")}
		for _, r := range ways {
			r.WantApp("/api")
		}
		for _, r := range ways {
			r.WantStatus(429)
			r.SentFrom("127.0.0.5").WantApp("/api")
		}
		rig.WantText(t, "3600", ways[0].Get().Header.Get("Retry-After"))
		b.HTTP("other~", "/").WantApp("/other")
		b.HTTP("other~", "/").WantStatus(429)
		b.WantRoute("free~", "/", "/free")
		rig.WantMatches(t, explainAt(t, b, b.Expand("http://api~/")), `\A\S+ goes to /api, for clients in \S+ only\.$`)
		rig.WantMatches(t, explainAt(t, b, "/api"), "at most 4/3600s for each client")

		for i := range 2 {
			awaitOwnCounts(t, b)
			worker = b.Worker()
			b.Deploy(rig.App(fmt.Sprint("/new", i), 1, "0_VHOST", fmt.Sprint("new", i, "~"), "0_RATE_LIMIT", "9/1m"))
			b.AwaitGone(worker) // it hands its counts on before it exits
			awaitOwnCounts(t, b)
			ways[0].WantStatus(429)
			ways[0].SentFrom(fmt.Sprint("127.0.1.", 1+i)).WantApp("/api")
		}
	})
}

func TestRateLimitLetsAClientInAgain(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, rig.WebApp("/api", 1, "0_RATE_LIMIT", "1/1s")))
	b.App("/api").HTTP("/").AwaitStatus(429)
	rig.Await(t, "the client is forgotten", func() bool {
		return !strings.Contains(b.Admin("show table marathon_lb_limits/"+b.App("/api").Backend()), "key=")
	})
	b.App("/api").HTTP("/").WantApp("/api")
}
