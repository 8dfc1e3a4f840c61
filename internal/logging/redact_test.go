package logging

import (
	"fmt"
	"strings"
	"testing"
)

func TestConfigLosesItsSecretsAndNothingElse(t *testing.T) {
	const hash = "salt$abcdefghijklmnopqrstuvwxyz"
	for text, want := range map[string]string{
		"  user ada password $6$a$b\n  mode http\n":        "  user ada password ***\n  mode http\n",
		"user ada insecure-password 'a b'":                 "user ada insecure-password ***",
		`user ada insecure-password a b"`:                  "user ada insecure-password ***",
		"  # user ada password old\n":                      "  # user ada password ***\n",
		"  stats auth ada:pw\n#stats\tauth a:b\n":          "  stats auth ***\n#stats\tauth ***\n",
		"  dynamic-cookie-key k\n  cluster-secret k\n":     "  dynamic-cookie-key ***\n  cluster-secret ***\n",
		`http-request set-header Authorization "Bearer t"`: `http-request set-header Authorization "Bearer ***`,
		`http-check send hdr aUTHORIZATION 'bearer '"t"`:   `http-check send hdr aUTHORIZATION 'bearer ***`,
		`http-request set-header Authorization token=t`:    `http-request set-header Authorization token=***`,
		`reqadd authorization:\ Basic\ YQ==`:               `reqadd authorization:\ Basic\ ***`,
		"redirect location https://me:pw@a.test/ code 301": "redirect location https://me:***@a.test/ code 301",
		"user ada $5$" + hash + " groups g":                "user ada *** groups g",
		`set-var(txn.a) \$1\$` + hash + " if b":            "set-var(txn.a) *** if b",
		"set-var(txn.a) $8$" + hash:                        "set-var(txn.a) ***",
		"  user haproxy\n  acl a path /password reset\n":   "",
		`http-request auth realm "basic area" if !auth_a`:  "",
		`http-request replace-path ^/a$ /$1$2`:             "",
		"stats socket /run/a level admin\nbind unix@/a $":  "",
	} {
		if got := HoldsSecret([]byte(text)); got != (want != "") {
			t.Errorf("%q holds a secret: %v", text, got)
		}
		if want == "" {
			want = text
		}
		equal(t, RedactConfig(text), want)
	}
}

func TestMessageKeepsWhatFollowsASecret(t *testing.T) {
	for text, want := range map[string]string{
		`"reqadd Authorization:\\ Bearer\\ t" is gone`: `"reqadd Authorization:\\ Bearer\\ ***" is gone`,
		`at user "a b" password 'c d' in line 3`:       `at user "a b" password *** in line 3`,
		"+ global: cluster-secret k and more":          "+ global: cluster-secret *** and more",
	} {
		equal(t, Redactor(nil)(text), want)
	}
}

func TestKnownSecretIsHiddenOnlyWhereThatDoesNotGiveItAway(t *testing.T) {
	for _, tt := range []struct{ secret, text, want string }{
		{"marathon", "frontend marathon_http_in", ""},
		{"marathon", "marathon-lb is following http://marathon:8080/marathon", ""},
		{"marathon", "lookup marathon: no such host", ""},
		{"marathon", "GET http://lb:marathon@marathon/", "GET http://lb:***@marathon/"},
		{"marathon", `bad password "marathon" for marathon`, `bad password "***" for marathon`},
		{"marathon", `{"pass": "marathon"} ?pw=marathon&a X-Api-Key marathon`, `{"pass": "***"} ?pw=***&a X-Api-Key ***`},
		{"admin", "stats socket /a level admin", ""},
		{"8080", "127.0.0.1:8080 has 8080 tasks, token=8080", "127.0.0.1:8080 has 8080 tasks, token=***"},
		{"web01", "/web01 web01_80 web01.test a.web01 web01:80 http://web01", ""},
		{"web01", `web01 is "web01", or me:web01.`, `*** is "***", or me:***.`},
		{"lb:marathon", "refused lb:marathon", "refused ***"},
		{"s3cr#t", "/as3cr#t_", "/a***_"},
		{"correct horse battery", "/correct horse battery/", "/***/"},
	} {
		if tt.want == "" {
			tt.want = tt.text
		}
		equal(t, Redactor([]string{tt.secret})(tt.text), tt.want)
	}
}

func BenchmarkHoldsSecretIn30000Servers(b *testing.B) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "backend app-%d_10000\n  balance roundrobin\n  mode http\n  option forwardfor\n"+
			"  http-request set-header X-Forwarded-Port %%[dst_port]\n", i)
		for port := range 3 {
			fmt.Fprintf(&text, "  server agent_10_0_0_1_%d 10.0.0.1:%[1]d id 17 check inter 10s fall 4\n", 31000+port)
		}
	}
	config := []byte(text.String())
	b.SetBytes(int64(len(config)))
	for b.Loop() {
		HoldsSecret(config)
	}
}
