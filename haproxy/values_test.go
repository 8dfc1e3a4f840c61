package haproxy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

// FuzzPlainValuesStayText compares the config for a value with that for a
// harmless one of as many items.
func FuzzPlainValuesStayText(f *testing.F) {
	names := []string{"VHOST", "PATH", "AUTH", "BALANCE", "BIND_ADDR", "BIND_OPTIONS", "SSL_CERT", "BACKEND_NETWORK_ALLOWED_ACL",
		"HTTP_BACKEND_PROXYPASS_PATH", "HTTP_BACKEND_REVPROXY_PATH", "HTTP_BACKEND_REDIR", "MODE", "STICKY"}
	for i := range names {
		for _, value := range []string{
			"x\nbackend y", `x\nbackend y`, `x\x0ay`, "x\ry", "x\u2028y", "x # y", `x"`, "x'", `x\`, `"$PATH"`, "{backend}", "} || {", "x\ty\xff",
			`a "b':c #d:e\`, "127.0.0.1 #", "*.x'y",
		} {
			f.Add(uint8(i), value)
		}
	}
	renderers := []*Renderer{rendererWith(f, Options{StrictAuth: true}), rendererWith(f, Options{Maps: true})}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		name := names[int(which)%len(names)]
		app := sampleApp("/m", 10001, 1, "VHOST", "m.example", name, value)
		services := servicesOf(app)
		if len(services) == 0 || len(services[0].Path) > 50 || strings.Contains(value, "neighbour") {
			return // refused, split on purpose, or a claim to the neighbours' hosts
		}
		for _, r := range renderers {
			before, after := r.App(servicesOf(sampleApp("/a", 10000, 1, "VHOST", "neighbour-a")), nil), r.App(servicesOf(sampleApp("/z", 10002, 1, "VHOST", "neighbour-z")), nil)
			render := func(s labels.MarathonService) *Config {
				return r.Render([]*App{before, r.App([]labels.MarathonService{s}, nil), after}, Machine{}, nil)
			}
			got, want := outline(t, render(services[0])), outline(t, render(harmless(services[0])))
			if !slices.Equal(got, want) {
				t.Fatalf("%s=%q: got\n%s\nwant\n%s", name, value, strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		}
	})
}

// harmless puts plain letters in place of all that a service's owner has typed.
func harmless(s labels.MarathonService) labels.MarathonService {
	for _, list := range []*[]string{&s.VHosts, &s.Path, &s.Balance, &s.BindOptions, &s.SSLCerts, &s.AllowedNetworks} {
		*list = slices.Clone(*list)
		for i, word := range *list {
			if list != &s.VHosts || !needsRule(word) && !hostWithPort.MatchString(word) && !strings.HasSuffix(word, "]") {
				(*list)[i] = "x"
			}
		}
	}
	for _, text := range []*string{&s.ProxyPassPath, &s.RevProxyPath, &s.RedirPath} {
		if *text != "" {
			*text = "x"
		}
	}
	if s.Auth != nil {
		s.Auth = &labels.Auth{Realm: "x", User: "x", Hash: "x"}
	}
	return s
}

// outline lists other apps' lines whole, and the keywords of those of /m. It
// fails on a line that HAProxy would cut short or read past.
func outline(t *testing.T, c *Config) (lines []string) {
	for _, section := range c.Document.Sections {
		for line, origin := range section.Lines() {
			if words, open := conf.Split(strings.TrimSuffix(line, "\n") + " end"); open != conf.Bare || len(words) == 0 || words[len(words)-1].Raw != "end" {
				t.Fatalf("an open quote, an escape or a comment ends %q", line)
			}
			if origin.App == "/m" || origin.App == "" {
				line = conf.Keyword(line)
			}
			lines = append(lines, section.Name+": "+line)
		}
	}
	return lines
}

func TestPlainValuesCannotCloseAnInlineCondition(t *testing.T) {
	c := configOf(rendererWith(t, Options{}), sampleApp("/m", 10000, 1, "VHOST", "} || { always_true -f"))
	hosts := map[string]bool{}
	for _, section := range c.Document.Sections {
		for args := range section.Directives("use_backend") {
			if section.Name == "marathon_https_in" {
				hosts[strings.Join(args[2:], " ")] = true
			}
		}
	}
	if got, want := slices.Sorted(maps.Keys(hosts)), []string{"{ ssl_fc_sni always_true }", "{ ssl_fc_sni || }"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
