package conf

import (
	"strings"
	"testing"
)

var translated = map[string]string{
	`reqadd X-A:\ 5%\ b if c`:                    `http-request add-header X-A '5%% b' if c`,
	`rspadd "X-A: $ZONE"`:                        `http-response add-header X-A "$ZONE"`,
	`reqdel ^X-A:`:                               `http-request del-header X-A`,
	`rspidel ^server:.* unless c`:                `http-response del-header server unless c`,
	`reqidel ^X-Inner`:                           `http-request del-header x-inner -m beg`,
	`reqrep ^Host:\ a(.*) Host:\ b\1`:            `http-request replace-header Host ^a(.*) b\1`,
	`rspirep ^(set-cookie:.*) \1;\ Secure`:       `http-response replace-header set-cookie (?i)^(.*) '\1; Secure'`,
	`reqrep ^([^\ :]*)\ /a/(.*) \1\ /\2`:         `http-request replace-pathq ^()/a/(.*) /\2`,
	`reqirep ^([^\ ]*)\ /a\ (.*) \1\ /b\ \2`:     `http-request replace-pathq (?i)^()/a$ /b`,
	`reqideny ^User-Agent:.*bot if c`:            `http-request deny if { req.fhdr(User-Agent) -m reg (?i)^.*bot } c`,
	`reqdeny ^[^\ ]*\ /admin`:                    `http-request deny if { pathq -m reg ^/admin }`,
	`reqtarpit ^X-A:`:                            `http-request tarpit if { req.fhdr(X-A) -m reg ^ }`,
	`block if c`:                                 `http-request deny if c`,
	`redispatch`:                                 `option redispatch`,
	`contimeout 5`:                               `timeout connect 5`,
	`clitimeout 5`:                               `timeout client 5`,
	`srvtimeout 5 # ms`:                          `timeout server 5`,
	`option  forceclose`:                         `option httpclose`,
	`no option forceclose`:                       `no option httpclose`,
	`monitor-net 10.0.0.0/8`:                     `http-request return status 200 if { src 10.0.0.0/8 }`,
	`option httpchk GET /p HTTP/1.1\r\nHost:\ x`: `option httpchk; http-check send meth GET uri /p ver HTTP/1.1 hdr Host x`,
	`option httpchk POST /p "HTTP/1.0\r\nA: b c\r\n\r\nbody"`: `option httpchk; http-check send meth POST uri /p ver HTTP/1.0 hdr A 'b c' body body`,
	`nbproc 4`: "", `grace 5`: "", `bind-process odd`: "", `option http-tunnel`: "", `no option http-use-htx`: "",
}

var untranslatable = map[string]string{
	`reqpass ^X-A:`:                         "conditions",
	`reqiallow ^Host:`:                      "http-request allow",
	`reqadd no-colon`:                       "http-request add-header",
	`reqadd X-A:\ b\r\nX-C:\ d`:             "http-request add-header",
	`reqadd "X-A: b`:                        "http-request add-header",
	`reqadd X-A: b`:                         "http-request add-header",
	`reqdel ^X-A:\ only-this`:               "http-request del-header",
	`rspdel X-A`:                            "http-response del-header",
	`reqidel ^X-A:|X-B:`:                    "http-request del-header",
	`reqrep ^X-A:(.*) X-B:\1`:               "replace-header",
	`reqrep ^(X-A:.*) \1\r\nX-B:\ c`:        "replace-header",
	`reqrep ^GET\ (.*) POST\ \1`:            "replace-path",
	`reqrep ^([^\ ]*)\ /a(.*) PUT\ /b\2`:    "replace-path",
	`reqrep ^([^\ ]*)\ /a \1\ /b`:           "replace-path",
	`rsprep ^HTTP/1.1\ 301 HTTP/1.1\ 302`:   "http-response replace-header",
	`reqdeny ^X-A: if a || b`:               "http-request deny",
	`reqdeny ^X-A: unless a`:                "http-request deny",
	`option httpchk GET / HTTP/1.1\r\nA: b`: "http-check send",
	`block if "a`:                           "balanced quotes",
}

func translateText(text string) (string, []Translation) {
	s, report := Translate(Sections(Fragment{Text: text})[0])
	return textOf(s), report
}

func TestRemovedDirectivesAreTranslated(t *testing.T) {
	for old, want := range translated {
		text, report := translateText("listen a\n  " + old + "\n")
		if len(report) != 1 || report[0] != (Translation{Old: old, New: want}) || onOneLine(text) != strings.TrimSuffix("listen a; "+want, "; ") {
			t.Errorf("%s gives %q with %+v, want %s", old, text, report, want)
		}
	}
}

func onOneLine(text string) string {
	return strings.NewReplacer("\n  ", "; ", "\n", "; ").Replace(strings.TrimSpace(text))
}

func TestInexactTranslationsAreRefusedWithTheReplacement(t *testing.T) {
	cases := map[string]string{
		"listen a\nmode tcp\nmonitor-net 10.0.0.1":                                                                    "http mode",
		"defaults\nmonitor-net 10.0.0.1":                                                                              "in a frontend",
		"listen a\nacl in hdr(x-a) 1\nhttp-request allow if in\nreqadd X-A:\\ 1":                                      "place it yourself",
		"listen a\nhttp-request allow if b\nhttp-request deny if { url_beg /a }\n" + `reqrep ^(\S*)\ /a(.*) \1\ /b\2`: "place it yourself",
	}
	for old, want := range untranslatable {
		cases["listen a\n"+old] = want
	}
	for old, want := range cases {
		text, report := translateText(old + "\n")
		if text != old+"\n" || len(report) != 1 || report[0].New != "" || !strings.Contains(report[0].Advice, want) {
			t.Errorf("%q gives %q with %+v, want the advice %q", old, text, report, want)
		}
	}
}

func TestCurrentDirectivesAreLeftAlone(t *testing.T) {
	for _, text := range []string{"global\n  grace 5s\n", "listen a\n  option httpchk GET / HTTP/1.1\n  option\n  no\n  # reqadd A:\\ b\n"} {
		s := Sections(Fragment{Text: text})[0]
		if got, report := Translate(s); got != s || report != nil {
			t.Errorf("%q gives %q with %+v", text, textOf(got), report)
		}
	}
}

func TestTranslatedRulesRunWhenTheRemovedOnesDid(t *testing.T) {
	const add, del = "http-request add-header A b", "http-request del-header A"
	for name, c := range map[string]struct{ old, want string }{
		"after today's rules, adds last": {`reqadd A:b; reqdel ^A:; http-request deny; server s`, "http-request deny; " + del + "; " + add + "; server s"},
		"responses likewise": {`rspadd A:b; http-response deny; rspdel ^A:; reqadd A:b`,
			"http-response deny; http-response del-header A; http-response add-header A b; " + add},
		"below their ACLs":       {`http-request deny; acl c src ::1; reqadd A:b if c`, "http-request deny; acl c src ::1; " + add + " if c"},
		"before an allow":        {`reqadd A:b; acl n src ::1; http-request allow if n; http-request deny`, "acl n src ::1; " + add + "; http-request allow if n; http-request deny"},
		"with their ACLs":        {`http-request allow; acl c src ::1; reqadd A:b if c`, "acl c src ::1; " + add + " if c; http-request allow"},
		"block first":            {`http-request auth; acl c src ::1; block if c; reqadd A:b`, "acl c src ::1; http-request deny if c; http-request auth; " + add},
		"monitor-net before all": {`block if c; monitor-net ::1`, "http-request return status 200 if { src ::1 }; http-request deny if c"},
		"send before expect": {`http-check expect status 200; option httpchk GET / HTTP/1.1\r\nA:b`,
			"option httpchk; http-check send meth GET uri / ver HTTP/1.1 hdr A b; http-check expect status 200"},
	} {
		text, _ := translateText("listen a\n" + strings.ReplaceAll(c.old, "; ", "\n") + "\n")
		if got := strings.TrimPrefix(onOneLine(text), "listen a; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

// A translation opens no section, leaves no quote open, and needs no second pass.
func FuzzTranslationIsFinal(f *testing.F) {
	for _, table := range []map[string]string{translated, untranslatable} {
		for old := range table {
			f.Add(old)
		}
	}
	f.Fuzz(func(t *testing.T, old string) {
		if strings.ContainsAny(old, "\r\n") || OpensSection(old) {
			return
		}
		text, report := translateText("listen a\n  http-request allow if b\n" + old + "\n")
		if len(report) == 0 || report[0].Advice != "" {
			return
		}
		for line := range strings.Lines(text) {
			if _, open := Split(line); open != Bare {
				t.Errorf("%q gives the open line %q", old, line)
			}
		}
		if again, more := translateText(text); again != text || more != nil {
			t.Errorf("%q gives %q, and then %q with %+v", old, text, again, more)
		}
	})
}
