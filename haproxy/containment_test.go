package haproxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/templates"
)

func TestIsolateBlamesNoAppForAGlobalTemplateThatOnlyAppsBringIn(t *testing.T) {
	for _, name := range []string{
		"MAP_HTTP_FRONTEND_ACL", "MAP_HTTP_FRONTEND_ACL_ONLY", "MAP_HTTPS_FRONTEND_ACL", "MAP_HTTP_FRONTEND_APPID_ACL",
		"HTTPS_GROUPED_VHOST_FRONTEND_ACL", "HTTPS_GROUPED_VHOST_BACKEND_HEAD", "HTTPS_GROUPED_VHOST_FRONTEND_HEAD",
		"BACKEND_SERVER_HTTP_HEALTHCHECK_OPTIONS", "BACKEND_SERVER_TCP_HEALTHCHECK_OPTIONS",
	} {
		apps := sampleCluster()
		if name == "MAP_HTTP_FRONTEND_ACL" {
			apps = append(apps[:1], sampleApp("/one", 10001, 1, "VHOST", "one.test"))
		}
		c := configOf(rendererWith(t, Options{Maps: true, GroupByVHost: true}, name, "  frob"), apps...)
		for _, withLine := range []bool{true, false} {
			blamed, _, err := isolated(t, c, refusing("frob", withLine), 0)
			if _, global := errors.AsType[*TemplateError](err); !global || withLine && !strings.Contains(err.Error(), name) {
				t.Errorf("%s: blamed %q (%v)", name, blamed, err)
			}
		}
	}
}

func TestIsolateBlamesTheAppWhoseValueBreaksAGlobalTemplate(t *testing.T) {
	bad, good := sampleApp("/bad", 10000, 1, "VHOST", "*.test"), sampleApp("/good", 10001, 1, "VHOST", "good.test")
	regex := rendererWith(t, Options{}, "HTTPS_FRONTEND_ACL", "  use_backend {backend} if {{ ssl_fc_sni_reg {hostname} }}")
	if blamed, _, err := isolated(t, configOf(regex, bad), refusing("_reg *", true), 0); !slices.Equal(blamed, []string{"/bad "}) {
		t.Errorf("a vhost that is no regex: blamed %q (%v)", blamed, err)
	}
	onlyGoodHasAFile := func(config string) []Alert {
		return refusing("/certs/", true)(strings.ReplaceAll(config, "/certs/good.test", ""))
	}
	files := rendererWith(t, Options{GroupByVHost: true},
		"HTTPS_GROUPED_VHOST_FRONTEND_HEAD", "frontend {name}\n  bind abns@{name} ssl crt /certs/{host}")
	if blamed, _, err := isolated(t, configOf(files, bad, good), onlyGoodHasAFile, 0); !slices.Equal(blamed, []string{"/bad "}) {
		t.Errorf("a vhost that has no file: blamed %q (%v)", blamed, err)
	}
}

func TestValueThatKeepsAGlobalTemplateFromTranslatingExcludesItsApp(t *testing.T) {
	r := rendererWith(t, Options{}, "HTTP_BACKEND_PROXYPASS_GLUE", `  reqirep "^([^ :]*)\ {proxypath}/?(.*)" "\1\ /\2"`)
	for path, wantServed := range map[string]bool{"/api": true, "/(a|b)": false, "/a(": false, "/a b": false} {
		app := r.App(servicesOf(sampleApp("/a", 10000, 1, "VHOST", "a.test", "HTTP_BACKEND_PROXYPASS_PATH", path)), nil)
		if c := r.Render([]*App{app}, Machine{}, nil); c.Fault != nil || app.Served() != wantServed || problem.Fatal(app.Problems) == wantServed {
			t.Errorf("%s: fault %v, served %v, problems %v", path, c.Fault, app.Served(), app.Problems)
		}
	}
}

func sectionsNamed(c *Config, name string) (texts []string) {
	for _, s := range c.Document.Sections {
		if s.Name == name && s.Kind != "frontend" {
			texts = append(texts, string((&conf.Document{Sections: []*conf.Section{s}}).Bytes()))
		}
	}
	return texts
}

func TestBackendThatAGlobalTemplateNamesIsThereOnceWhateverItsAppDoes(t *testing.T) {
	for _, global := range [][]string{
		{"HTTP_FRONTEND_HEAD", "  default_backend shop_10000"},
		{"FRONTEND_BACKEND_GLUE", "  use_backend shop_10000 if FALSE"},
		{"HTTP_FRONTEND_HEAD", "backend shop_10000\n  mode http\nfrontend in\n  default_backend shop_10000"},
	} {
		r, other := rendererWith(t, Options{}, global...), sampleApp("/z", 10001, 1)
		for name, c := range map[string]*Config{
			"is gone":                 configOf(r, other),
			"has no task, in tcp":     configOf(r, sampleApp("/shop", 10000, 0), other),
			"has dropped its backend": configOf(r, sampleApp("/shop", 10000, 1, "BACKEND_HEAD", ""), other),
		} {
			if got := sectionsNamed(c, "shop_10000"); len(got) != 1 || !strings.Contains(got[0], "mode http") {
				t.Errorf("%q, and the app %s: got %q", global, name, got)
			}
			wantWarning := name == "is gone" && !strings.HasPrefix(global[1], "backend")
			if strings.Contains(fmt.Sprint(c.Problems), "shop_10000") != wantWarning {
				t.Errorf("%q, and the app %s: problems %v", global, name, c.Problems)
			}
		}
	}
}

func TestFirstServerBringsInTheBackendThatItsLineNames(t *testing.T) {
	r := rendererWith(t, Options{KeepEmptyBackends: true})
	named := r.App(servicesOf(sampleApp("/b", 10001, 1)), nil).Withheld()
	var (
		app    *App
		config *Config
	)
	for _, tasks := range []int{0, 1, 0} {
		app = r.App(servicesOf(sampleApp("/a", 10000, tasks, "BACKEND_SERVER_OPTIONS", "  acl up nbsrv(b_10001) gt 0")), app)
		config = r.Render([]*App{app, named}, Machine{}, config)
		if got := sectionsNamed(config, "b_10001"); len(got) != tasks {
			t.Errorf("with %d tasks: got %q", tasks, got)
		}
	}
}

func TestGroupedVHostsTakeNoOtherSectionsName(t *testing.T) {
	hosts := "example.co,example.co.in,stats,marathon.http.in,marathon.https,marathon.lb.control,a.10000,a.10000.in"
	c := configOf(rendererWith(t, Options{GroupByVHost: true, Version: conf.Version{Major: 3, Minor: 4}}), sampleApp("/a", 10000, 1, "VHOST", hosts))
	seen := map[string]bool{}
	for _, s := range c.Document.Sections {
		if s.Name != "" && seen[s.Name] {
			t.Errorf("two sections are named %s", s.Name)
		}
		seen[s.Name] = true
	}
}

func TestStrictAuthGuardsTheBackendWhateverItsHeadOpensFirst(t *testing.T) {
	for head, name := range map[string]string{
		"backend sorry\n  mode http\nbackend {backend}\n  mode http": "a_10000",
		"backend sorry\n  mode http\nbackend mine\n  mode http":      "mine",
	} {
		c := configOf(rendererWith(t, Options{StrictAuth: true}), sampleApp("/a", 10000, 1, "MODE", "http", "AUTH", sampleAuth, "BACKEND_HEAD", head))
		if got := sectionsNamed(c, name); len(got) != 1 || !strings.Contains(got[0], name+"\n  http-request auth") {
			t.Errorf("got %q", got)
		}
	}
}

func TestAuthGuardsHTTPWhenTheRedirectIsEmpty(t *testing.T) {
	c := configOf(rendererWith(t, Options{}),
		sampleApp("/a", 10000, 1, "VHOST", "a.test", "AUTH", sampleAuth, "REDIRECT_TO_HTTPS", "true", toHTTPS, ""))
	at := slices.IndexFunc(c.Document.Sections, func(s *conf.Section) bool { return s.Name == "marathon_http_in" })
	if !c.Document.Sections[at].Has("http-request", "auth") {
		t.Errorf("port 80 is open:\n%s", printed(c))
	}
}

func TestAnyTemplateMayBeEmpty(t *testing.T) {
	for _, options := range []Options{{}, {Maps: true, GroupByVHost: true, StrictAuth: true}, {GroupByVHost: true, KeepEmptyBackends: true}} {
		for _, info := range templates.All() {
			apps := append(sampleCluster(), everyMix()...)
			apps = append(apps, sampleApp("/twice", 12000, 1, "VHOST", "t.test,T.test,t.test:80,*.t.test,[::1]"))
			if c := configOf(rendererWith(t, options, info.Name, " "), apps...); c.Fault != nil || len(c.Routes) < len(apps)-1 {
				t.Errorf("global %s: %d routes, fault %v", info.Name, len(c.Routes), c.Fault)
			}
			for _, app := range apps {
				app.Definition.Labels["HAPROXY_0_"+info.Name] = ""
			}
			if c := configOf(rendererWith(t, options), apps...); c.Fault != nil || len(c.Routes) < len(apps)-1 {
				t.Errorf("label %s: %d routes, fault %v", info.Name, len(c.Routes), c.Fault)
			}
		}
	}
}
