package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

const (
	serverA = "  server a 127.0.0.1:1 id 1 check"
	serverB = "  server b 127.0.0.1:2 id 2 check"
	serverC = "  server c [::1]:3 id 3 check"
)

func planDoc(lines ...string) *conf.Document { return conf.Parse(strings.Join(lines, "\n") + "\n") }

func backendX(lines ...string) *conf.Document {
	return planDoc(append([]string{"backend x"}, lines...)...)
}

func opsOf(plan Plan) string { return strings.Trim(fmt.Sprint(plan.Ops), "[]") }

func TestDiffChangesServersWithoutAReload(t *testing.T) {
	const repeated = "  timeout server 5s\n  option forwardfor"
	for name, c := range map[string]struct {
		running, desired *conf.Document
		ops              string
	}{
		"same text":            {backendX(serverA), backendX(serverA), ""},
		"spacing and comments": {planDoc("frontend f", " mode http"), planDoc("", "frontend  f # x", "# y", "\tmode   http"), ""},
		"order of servers":     {backendX(serverA, serverB), backendX(serverB, serverA), ""},
		"adds come first":      {backendX(serverA, serverB), backendX(serverB+" disabled", serverC), "add x/c drain x/b remove x/a"},
		"undrain":              {backendX(serverA, serverB+" disabled"), backendX(serverB), "undrain x/b remove x/a"},
		"an id is taken over":  {backendX(serverA), backendX("  server b 127.0.0.1:2 id 1"), "add x/b remove x/a"},
		"an id changes":        {backendX(serverA), backendX("  server a 127.0.0.1:1 id 7 check"), ""},
		"from zero":            {backendX(), backendX(serverA), "add x/a"},
		"to zero":              {backendX(serverA), backendX(), "remove x/a"},
		"repeated settings":    {backendX(serverA, repeated), backendX(serverA, repeated, serverB, repeated), "add x/b"},
		"a value is no flag":   {backendX(serverA), backendX(serverA, serverB+" check-sni disabled"), "add x/b"},
		"overridden defaults": {
			planDoc("defaults", " balance source", " http-reuse never", "backend x", " balance roundrobin", " http-reuse safe"),
			planDoc("defaults", " balance source", " http-reuse never", "backend x", " balance roundrobin", " http-reuse safe", serverA),
			"add x/a",
		},
		"earlier defaults": {
			planDoc("defaults", " default-server check", "defaults", "backend x"),
			planDoc("defaults", " default-server check", "defaults", "backend x", serverA),
			"add x/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Diff(c.running, c.desired, conf.Oldest)
			if opsOf(plan) != c.ops || plan.Reload != "" || plan.After != c.desired {
				t.Errorf("got ops %q and reload %q, want %q and the desired document", opsOf(plan), plan.Reload, c.ops)
			}
		})
	}
}

func TestDiffSaysWhyABackendTakesNoServers(t *testing.T) {
	for _, c := range [][3]string{ // the text before the servers, the new server, the cause
		{"backend x\n balance source", serverB, "balance source"},
		{"backend x\n balance static-rr\n hash-type consistent", serverB, "balance static-rr"},
		{"backend x\n balance hdr(host)\n hash-type map-based", serverB, "balance hdr"},
		{"backend x\n balance first", "  server b 127.0.0.1:2", "balance first without server ids"},
		{"backend x\n default-server no-check", serverB, "server option no-check"},
		{"backend x\n cookie id insert", serverB, "cookie before HAProxy 3.0"},
		{"backend x\n http-reuse never", serverB, "http-reuse never"},
		{"backend x\n use-server a if TRUE", serverB, "use-server"},
		{"backend x\n http-request deny if { srv_is_up(a) }", serverB, "a rule that names a server"},
		{"backend x\n external-check command hunter2", serverB, "external-check"},
		{"backend x\n Hunter2!", serverB, "(unknown)"},
		{"defaults\n balance uri\nbackend x", serverB, "balance uri"},
		{"defaults\n default-server agent-check\nbackend x", serverB, "server option agent-check"},
		{"defaults\n cookie id insert\nbackend x", serverB, "cookie before HAProxy 3.0"},
		{"defaults d\n http-reuse never\ndefaults e from d\ndefaults\nbackend x from e", serverB, "http-reuse never"},
		{"backend x", serverA, "the repeated server line a"},
		{"backend x", "  server b localhost:80", "a server address that is not an IP address and port"},
		{"backend x", "  server b 127.0.0.1", "a server address that is not an IP address and port"},
		{"backend x", "  server b", "a server name with special characters"},
		{"backend x", "  server b/c 127.0.0.1:2", "a server name with special characters"},
		{"backend x", serverB + " cookie v", "server option cookie before HAProxy 3.0"},
		{"backend x", serverB + " sni be_conn(gone)", "this value of server option sni"},
		{"backend x", serverB + " proto fcgi", "this value of server option proto"},
		{"backend x", serverB + " init-addr never", "this value of server option init-addr"},
		{"resolvers dns\nbackend x", serverB + " resolvers dsn", "this value of server option resolvers"},
		{"backend x", serverB + strings.Repeat(" check", 60), "a server line with that many words"},
		{"backend x", serverB + " agent-send hunter2", "server option agent-send"},
		{"backend x", serverB + " sni str(a;b)", "a server option with quotes or special characters"},
		{"backend x", serverB + ` weight "$W"`, "a server option with quotes or special characters"},
	} {
		running := planDoc(c[0], serverA)
		plan := Diff(running, planDoc(c[0], serverA, c[1]), conf.Oldest)
		if want := "backend x: " + c[2] + " cannot take servers at run time"; plan.Reload != want {
			t.Errorf("%q, %q: got %q, want %q", c[0], c[1], plan.Reload, want)
		}
		if len(plan.Ops) > 0 || !slices.Equal(plan.After.Bytes(), running.Bytes()) {
			t.Errorf("%q, %q: got ops %v and\n%s", c[0], c[1], plan.Ops, plan.After.Bytes())
		}
	}
}

func TestDiffDoesWhatItCanAheadOfAReload(t *testing.T) {
	const static, off = "  balance source", " disabled"
	withMap := func(text string) *conf.Document { return conf.Parse("", conf.Map{Name: "m", Text: text}) }
	for name, c := range map[string]struct {
		running, desired *conf.Document
		reason, ops      string
		after            *conf.Document // nil if nothing changes
	}{
		"new section": {
			backendX(serverA), planDoc("frontend f", "backend x", serverB),
			"new frontend f", "add x/b remove x/a", backendX(serverB),
		},
		"new last section":  {backendX(), backendX("backend y"), "new backend y", "", nil},
		"vanished backend":  {backendX(serverA, "backend y"), planDoc("backend y"), "backend x is gone", "drain x/a", backendX(serverA+off, "backend y")},
		"renamed backend":   {backendX(serverA), planDoc("backend y", serverA), "backend x is gone", "", nil},
		"moved section":     {backendX("defaults d"), planDoc("defaults d", "backend x"), "defaults d moved", "", nil},
		"changed password":  {planDoc("userlist u", " user a password x"), planDoc("userlist u", " user a password y"), "userlist u changed", "", nil},
		"changed quotes":    {planDoc("global", ` node "$A"`), planDoc("global", ` node '$A'`), "global changed", "", nil},
		"new map":           {conf.Parse(""), withMap("a c\n"), "new map m", "", nil},
		"vanished map":      {withMap("a b\n"), conf.Parse(""), "map m is gone", "", nil},
		"last timeout wins": {backendX(" retries 1", " retries 2"), backendX(" retries 1", " retries 2", " retries 1"), "backend x: settings changed", "", nil},
		"repeated rule":     {backendX(" http-request deny"), backendX(" http-request deny", " http-request deny"), "backend x: settings changed", "", nil},
		"changed options":   {backendX(serverA), backendX(serverA + " weight 2"), "backend x: the address or options of server a changed", "", nil},
		"moved server": {
			backendX(serverA, serverB), backendX("  server a 127.0.0.2:1 id 1 check", serverB),
			"backend x: the address or options of server a changed", "drain x/a", backendX(serverA+off, serverB),
		},
		"kill and drain in a changed backend": {
			backendX(serverA+" # old", serverB, serverC), backendX(" retries 1", serverB+off, serverC),
			"backend x: settings changed", "drain x/a drain x/b", backendX(serverA+off, serverB+off, serverC),
		},
		"a dead last server does not wait for its successor": {
			backendX(static, serverA), backendX(static, serverB),
			"backend x: balance source cannot take servers at run time", "drain x/a", backendX(static, serverA+off),
		},
		"a draining server outlasts a dead one": {
			backendX(static, serverA, serverB), backendX(static, serverB+off, serverC),
			"backend x: balance source cannot take servers at run time", "drain x/a", backendX(static, serverA+off, serverB),
		},
		"the last server goes if none is desired": {
			backendX(static, serverA), backendX(static),
			"backend x: balance source cannot take servers at run time", "drain x/a", backendX(static, serverA+off),
		},
		"a server that a stale section names stays in the text": {
			backendX(serverA, serverB, "backend y", " server t 127.0.0.1:9 track x/a"), backendX(serverB),
			"backend y is gone", "drain x/a drain y/t", backendX(serverA+off, serverB, "backend y", "  server t 127.0.0.1:9 track x/a"+off),
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Diff(c.running, c.desired, conf.Oldest)
			if plan.Reload != c.reason || opsOf(plan) != c.ops {
				t.Errorf("got %q and %q, want %q and %q", plan.Reload, opsOf(plan), c.reason, c.ops)
			}
			if c.after == nil {
				c.after = c.running
			}
			if !slices.Equal(plan.After.Bytes(), c.after.Bytes()) || !slices.Equal(plan.After.Maps, c.after.Maps) {
				t.Errorf("afterwards there runs\n%s", plan.After.Bytes())
			}
			if again := Diff(plan.After, c.desired, conf.Oldest); len(again.Ops) > 0 || again.Reload == "" {
				t.Errorf("a second plan has ops %v and reload %q", again.Ops, again.Reload)
			}
		})
	}
}

func TestOnlyATaskThatHasItsAddressIsSparedUntilAReload(t *testing.T) {
	const static = "  balance source"
	changed, vanished := backendX(static, serverC), planDoc("backend y", serverC)
	for name, c := range map[string]struct {
		desired *conf.Document
		a, b    Fate
		ops     string
		urgent  bool
	}{
		"changed, both dead":          {changed, Dead, Dead, "drain x/a drain x/b", true},
		"changed, one dying":          {changed, Dead, Dying, "drain x/a", true},
		"changed, another stays":      {backendX(static, serverB, serverC), Dying, Alive, "drain x/a", false},
		"changed, and none is wanted": {backendX(static), Dying, Dying, "drain x/a drain x/b", false},
		"vanished, both dead":         {vanished, Dead, Dead, "drain x/a drain x/b", false},
		"vanished, one dying":         {vanished, Dead, Dying, "drain x/a", true},
		"vanished, another is alive":  {vanished, Dying, Alive, "drain x/a", false},
	} {
		fateOf := func(_ string, s conf.Server) Fate { return map[string]Fate{"a": c.a, "b": c.b}[s.Name] }
		plan := DiffWith(backendX(static, serverA, serverB), c.desired, Options{Version: conf.Oldest, FateOf: fateOf})
		if opsOf(plan) != c.ops || plan.Urgent != c.urgent {
			t.Errorf("%s: got %q and urgent %t, want %q and %t", name, opsOf(plan), plan.Urgent, c.ops, c.urgent)
		}
	}
}

func TestDiffOnlyDrainsInARefusedBackend(t *testing.T) {
	running := backendX(serverA, serverB, "backend y")
	plan := DiffWith(running, backendX(serverB, serverC, "backend y", serverA), Options{Version: conf.Oldest, Refused: []string{"x"}})
	after := backendX(serverA+" disabled", serverB, "backend y", serverA)
	if opsOf(plan) != "drain x/a add y/a" || plan.Reload != "" || !slices.Equal(plan.After.Bytes(), after.Bytes()) {
		t.Errorf("got %v, %q and\n%s", plan.Ops, plan.Reload, plan.After.Bytes())
	}
}

func TestAddedChecksGetWhatTheyWouldInherit(t *testing.T) {
	for line, want := range map[string]string{
		"check ssl verify none disabled": "check ssl verify none check-ssl",
		"send-proxy-v2 check":            "send-proxy-v2 check check-send-proxy",
		"check ssl check-ssl":            "check ssl check-ssl",
		"check ssl send-proxy port 9":    "check ssl send-proxy port 9",
		"ssl":                            "ssl",
	} {
		ops := Diff(backendX(), backendX("  server a 127.0.0.1:1 "+line), conf.Oldest).Ops
		if len(ops) != 1 || ops[0].Server.Options != want {
			t.Errorf("%s: got %#v, want options %q", line, ops, want)
		}
	}
}

func BenchmarkDiff(b *testing.B) {
	var text strings.Builder
	text.WriteString("defaults\n  timeout connect 3s\n  option redispatch\n")
	for i := range 5000 {
		fmt.Fprintf(&text, "frontend f%d\n  bind 127.0.0.1:%d\nbackend b%[1]d\n  mode http\n%[3]s\n%[4]s\n", i, 10000+i, serverA, serverB)
	}
	running := conf.Parse(text.String())
	desired := &conf.Document{Sections: slices.Clone(running.Sections)}
	desired.Sections[5000] = planDoc("backend b2499", "  mode http", serverA, serverB, serverC).Sections[0]
	grown := &conf.Document{Sections: slices.Insert(slices.Clone(desired.Sections), 1, backendX().Sections...)}
	for name, desired := range map[string]*conf.Document{"one server": desired, "and a new backend": grown, "nothing shared": conf.Parse(string(desired.Bytes()))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if plan := Diff(running, desired, conf.Oldest); len(plan.Ops) != 1 {
					b.Fatal(plan.Ops)
				}
			}
		})
	}
}
