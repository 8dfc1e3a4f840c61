package inspect

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func TestTraceListsTheRulesThatItCannotDecide(t *testing.T) {
	for name, c := range map[string]struct{ rules, want string }{
		"the first rule that applies wins": {"use_backend a if { path /other }\nuse_backend b if { path_beg /ca }\nuse_backend a", "b"},
		"unless negates the whole":         {"use_backend a unless { path /x } || { path /cart }\ndefault_backend b", "b"},
		"a lone bang negates":              {"use_backend a if ! { path /x } TRUE", "a"},
		"ACLs of one name add up":          {"acl p path /x\nuse_backend a if p\nacl p path /cart", "a"},
		"case counts without -i":           {"use_backend a if { hdr(host) SHOP.test }\nuse_backend b if { hdr_reg(host) -i ^SHOP }", "b"},
		"a name from a sample":             {"use_backend %[str(B),lower]", "b"},
		"a name that leads nowhere":        {"use_backend %[str(c)]\nuse_backend a", "none"},
		"denials run before routing":       {"use_backend a\nhttp-request deny if { path_end rt }", "is refused"},
		"allow skips only its own kind":    {"http-request allow\nhttp-request deny\nredirect location /x", "is redirected to /x"},
		"tcp mode skips HTTP rules":        {"mode tcp\nhttp-request deny\nuse_backend a", "a"},
		"later rules see a rewrite":        {`http-request replace-path ^/c(.*) /p\1` + "\nuse_backend a if { path /part }", "a"},

		"a header is undecided":                 {"use_backend a if { hdr(x-beta) 1 }\nuse_backend b", "b, 1 undecided rule"},
		"but not beside a false test":           {"use_backend a if { src 10.0.0.1 } { path /x }\nuse_backend b", "b"},
		"nor beside a true alternative":         {"use_backend a if METH_POST or { path /cart }", "a"},
		"nor after the winner":                  {"use_backend a\nuse_backend b if { src 10.0.0.1 }", "a"},
		"a pattern file is undecided":           {"use_backend a if { hdr(host) -f /etc/hosts.txt }", "none, 1 undecided rule"},
		"another map is undecided":              {"use_backend %[hdr(host),map(/etc/own.map)]", "none, 1 undecided rule"},
		"a PCRE-only regex is undecided":        {"use_backend a if { path_reg ^/(?!x) }", "none, 1 undecided rule"},
		"so is a rule after a possible rewrite": {"http-request set-path /x if { src 10.0.0.1 }\nuse_backend a if { path /cart }", "none, 1 undecided rule"},
		"who has logged in is undecided":        {"http-request auth unless { http_auth(x) }\nhttp-request deny unless { http_auth(y) }", "none, 1 undecided rule"},
		"Lua is undecided":                      {"http-request lua.guard\nuse_backend a", "a, 1 undecided rule"},
		"a conditional block is undecided":      {".if defined(X)\nuse_backend a\n.endif", "a, 1 undecided rule"},
		"an action that we do not know":         {"http-request cache-use pages\nhttp-request cache-use pages if { path /x }\nuse_backend a", "a, 1 undecided rule"},
		"a line of one word":                    {"disabled\nuse_backend a", "a, 1 undecided rule"},
		"a variable":                            {`use_backend a if { path "$P" }`, "none, 1 undecided rule"},
		"but no dollar that is text":            {`use_backend a if { path_reg '^/cart$' "rt$" "\$P" '"$P"' }`, "a"},
		"a client certificate":                  {"bind :443 ssl verify required\nuse_backend a", "a, 1 undecided rule"},
		"harmless lines":                        {"no option httplog\ntimeout client \"$T\"\nhttp-response set-var(txn.a) str(b)\nuse_backend a", "a"},
		"the path may not have arrived":         {"mode tcp\nuse_backend a if { path /cart }", "none, 1 undecided rule"},
		"accept ends only its own phase":        {"tcp-request connection accept\ntcp-request content reject", "is refused"},
		"a broken line does not panic":          {"use_backend a if { }\nuse_backend if\nhttp-request set-var\ntcp-request content", "none, 1 undecided rule"},
	} {
		doc := conf.Parse("defaults\nmode http\nfrontend f\n" + c.rules + "\nbackend a\nbackend b\n")
		trace := &trace{request: request{host: known("shop.test"), path: known("/cart")}, doc: doc}
		trace.walk(sectionNamed(doc, "f", "frontend"))
		got := "none"
		if trace.reply != nil {
			got = trace.reply.effect()
		} else if trace.backend != nil {
			got = trace.backend.Name
		}
		if n := len(trace.undecided) + len(trace.unknown); n > 0 {
			got += ", " + count(n, "undecided rule")
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTargetIsAURLAPortOrAnAppID(t *testing.T) {
	for text, want := range map[string]string{
		"/team/shop/":                "<nil> 0 /team/shop",
		"team/shop.v2":               "<nil> 0 /team/shop.v2",
		"10000":                      "<nil> 10000 ",
		":80":                        "<nil> 80 ",
		"shop.test/cart":             "http://shop.test/cart 0 /shop.test/cart",
		"HTTPS://me:pw@[::1]:8443#x": "https://[::1]:8443/ 8443 ",
		"me:pw@shop.test":            "http://shop.test/ 0 ",
		"/80":                        "<nil> 0 /80",
		"0":                          errPort.Error(),
		"http://shop.test:99999":     errPort.Error(),
		"":                           errTarget.Error(),
		"http:///cart":               errTarget.Error(),
		"tcp://shop.test":            errTarget.Error(),
	} {
		target, err := ParseTarget(text)
		got := fmt.Sprintf("%v %d %s", target.url, target.port, target.id)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		if again, _ := ParseTarget(target.String()); err == nil && !reflect.DeepEqual(again, target) {
			t.Errorf("%q is sent as %q, which is another target", text, target)
		}
	}
}
