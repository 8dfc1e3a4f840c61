package labels

import (
	"strings"
	"testing"
)

func TestOldTaskIsReachedAsItsVersionSays(t *testing.T) {
	const proto, ca, template = "0_BACKEND_PROTO", "0_BACKEND_CA_FILE", "0_BACKEND_SERVER_OPTIONS"
	verified := []string{proto, "https", ca, "/new.pem"}
	for name, c := range map[string]struct {
		old, current []string
		want         *Transport // nil if it is left out
		warning      string
	}{
		"TLS is new":                  {nil, verified, &Transport{}, ""},
		"TLS is dropped":              {[]string{proto, "h2"}, []string{"0_MODE", "http"}, &Transport{Proto: ProtoH2}, ""},
		"verification is new":         {[]string{proto, "h2"}, verified, &Transport{Proto: ProtoH2, CAFile: "/new.pem"}, ""},
		"the authority is new":        {[]string{proto, "https", ca, "/old.pem"}, verified, &Transport{Proto: ProtoHTTPS, CAFile: "/old.pem"}, ""},
		"a template gave TLS":         {[]string{template, "server a b ssl verify none"}, []string{proto, "https"}, &Transport{Proto: ProtoHTTPS}, ""},
		"a template gave HTTP/2":      {[]string{template, "server a b proto h2"}, []string{proto, "h2"}, &Transport{Proto: ProtoH2C}, ""},
		"a template gave both":        {[]string{template, "server a b ssl alpn h2,http/1.1"}, []string{proto, "h2"}, &Transport{Proto: ProtoH2}, ""},
		"a template, and no label":    {[]string{template, "server a b ssl"}, []string{"0_MODE", "http"}, &Transport{}, ""},
		"TLS was passed through":      {[]string{"0_SSL_PASSTHROUGH", "true"}, verified, &Transport{Proto: ProtoHTTPS, CAFile: "/new.pem"}, ""},
		"tcp mode is new":             {verified, []string{"0_MODE", "tcp"}, &Transport{}, ""},
		"a mistake was fixed":         {[]string{proto, "tls"}, verified, &Transport{Proto: ProtoHTTPS, CAFile: "/new.pem"}, "like the others"},
		"a mistake hides a guarantee": {[]string{proto, "https", ca, "old.pem"}, []string{proto, "https"}, nil, "left out"},
	} {
		t.Run(name, func(t *testing.T) {
			app := shop(c.current...)
			app.Tasks[0].Definition = shop(c.old...).Definition
			services, problems := Services(app, external)
			var got *Transport
			for _, server := range services[0].Servers {
				if got = server.OwnTransport; got == nil {
					got = &services[0].Transport
				}
			}
			if (got == nil) != (c.want == nil) || got != nil && *got != *c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			if (len(problems) > 0) != (c.warning != "") || len(problems) > 0 && !strings.Contains(problems[0].Message, c.warning) {
				t.Errorf("got %v, want %q", problems, c.warning)
			}
		})
	}
}

func TestNoVersionOfAnUntrustedClusterNamesACAFile(t *testing.T) {
	withFile := shop("0_BACKEND_PROTO", "https", "0_BACKEND_CA_FILE", "/ca.pem")
	withFile.Definition.ID = "east:/shop"
	if _, problems := Services(withFile, external); len(problems) != 1 || !strings.Contains(problems[0].Message, "--cluster-trust-labels east") {
		t.Errorf("got %v", problems)
	}
	app := shop("0_BACKEND_PROTO", "https", "0_BACKEND_TLS_NAME", "shop.test")
	app.Definition.ID, app.Tasks[0].Definition = "east:/shop", withFile.Definition
	if services, _ := Services(app, external); len(services[0].CAFiles()) > 0 {
		t.Errorf("an old version named %q", services[0].CAFiles())
	}
}
