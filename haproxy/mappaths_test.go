package haproxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
)

var withMapPaths = Options{Maps: true, MapPaths: true}

func sectionText(c *Config, name string) string {
	i := slices.IndexFunc(c.Document.Sections, func(s *conf.Section) bool { return s.Name == name })
	return string((&conf.Document{Sections: c.Document.Sections[i : i+1]}).Bytes())
}

func mapText(c *Config, name string) string {
	return c.Document.Maps[slices.IndexFunc(c.Document.Maps, func(m conf.Map) bool { return m.Name == name })].Text
}

// usualApps have paths, wildcards and redirects in every mix.
func usualApps(n int) (apps []labels.App) {
	for i := range n {
		pairs := []string{"VHOST", fmt.Sprintf([]string{"a%d.test", "*.a%d.test", "a%[1]d.test,*.b.a%[1]d.test"}[i%3], i/6)}
		if i%4 == 0 {
			pairs = append(pairs, "PATH", fmt.Sprint("/p /p", i))
		}
		apps = append(apps, sampleApp(fmt.Sprintf("/usual%05d", i), 10000+i, 1, append(pairs, "REDIRECT_TO_HTTPS", fmt.Sprint(i%5 == 0))...))
	}
	return apps
}

func TestMappedFrontendsAreTheSameForAnyNumberOfApps(t *testing.T) {
	r := rendererWith(t, withMapPaths)
	few, many := configOf(r, usualApps(1)...), configOf(r, usualApps(200)...)
	for _, name := range []string{"marathon_http_in", "marathon_http_appid_in", "marathon_https_in"} {
		if got, want := sectionText(many, name), sectionText(few, name); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func TestOnlyItsOwnHostsPayForAKeptRule(t *testing.T) {
	own := func(rule string) []string { return []string{"VHOST", "own.test", "HTTP_FRONTEND_ACL", rule} }
	const route = "\nuse_backend {backend} if {{ {hostMatch} }}"
	for name, c := range map[string]struct {
		labels []string
		// ruled are the hosts that do not skip its http-request rules. othersWait is set
		// if the routes of other hosts come after its own.
		ruled      string
		othersWait bool
	}{
		"a password":          {labels: []string{"VHOST", "own.test", "AUTH", sampleAuth}, ruled: "own.test"},
		"one on a wildcard":   {labels: []string{"VHOST", "*.own.test,own.test:81", "AUTH", sampleAuth}, ruled: "*.own.test own.test"},
		"a path in any case":  {labels: []string{"VHOST", "own.test", "PATH", "-i /a", "BACKEND_WEIGHT", "0"}},
		"a named ACL":         {labels: own("acl h hdr(host) -i a.test\nacl h hdr(host) B.test:81\nhttp-request deny if !{{ path / }} h" + route), ruled: "a.test b.test"},
		"two alternatives":    {labels: own("http-request deny if {{ hdr(host) a.test }} or {{ hdr(host) b.test }}" + route), ruled: "a.test b.test"},
		"any host is refused": {labels: own("http-request deny if ! {{ hdr(host) a.test }}" + route)},
		"any host is routed":  {labels: own("use_backend {backend} if {{ path /x }} || {{ {hostMatch} }}"), othersWait: true},
		"a pattern of hosts":  {labels: own("use_backend {backend} if {{ hdr_end(host) .test }}"), othersWait: true},
		"hosts from a file":   {labels: own("use_backend {backend} if {{ hdr(host) -f hosts }}"), othersWait: true},
		"hosts by a variable": {labels: own(`use_backend {backend} if {{ hdr(host) "$HOST" }}`), othersWait: true},
	} {
		t.Run(name, func(t *testing.T) {
			config := configOf(rendererWith(t, withMapPaths), sampleApp("/kept", 10000, 1, c.labels...), sampleApp("/other", 10001, 1, "VHOST", "other.test"))
			if got := strings.Join(strings.Fields(strings.ReplaceAll(mapText(config, RuledHostMap), " rules", "")), " "); got != c.ruled {
				t.Errorf("got the ruled hosts %q, want %q", got, c.ruled)
			}
			frontend := sectionText(config, "marathon_http_in")
			_, skipped, _ := strings.Cut(frontend, "http-request allow if")
			if strings.Contains(skipped, "http-request ") != (c.ruled != "") || !strings.Contains(frontend, "use_backend kept_10000") {
				t.Errorf("the wrong rules are skipped or kept:\n%s", frontend)
			}
			want := map[bool]string{false: firstPlace, true: "kept_10000"}[c.othersWait]
			if got := mapText(config, HTTPRouteMap); !strings.Contains(got, "other.test: other_10001|"+want+"\n") {
				t.Errorf("want the other app at the place %s:\n%s", want, got)
			}
		})
	}
}

func TestRulesStayIfATemplateNamesTheirACL(t *testing.T) {
	config := configOf(rendererWith(t, withMapPaths), sampleApp("/a", 10000, 1, "VHOST", "a.test"), sampleApp("/b", 10001, 1, "VHOST", "b.test"),
		sampleApp("/c", 10002, 1, "VHOST", "c.test", "HTTP_FRONTEND_ACL", "http-request deny if !host_a_test_a {{ path /a }}"))
	if frontend := sectionText(config, "marathon_http_in"); !strings.Contains(frontend, "acl host_a_test_a ") || strings.Contains(frontend, "b.test") {
		t.Errorf("want the rules of /a, and none of /b:\n%s", frontend)
	}
}

func TestTemplateOfTheVHostMapIsReportedAsUnused(t *testing.T) {
	for mapPaths, want := range map[bool]int{false: 0, true: 1} {
		r := rendererWith(t, Options{Maps: true, MapPaths: mapPaths}, "MAP_HTTPS_FRONTEND_ACL", "  use_backend %[ssl_fc_sni,map({haproxy_dir}/domain2backend.map)]\n")
		if got := printed(configOf(r, usualApps(2)...)); strings.Count(got, "has no effect with --map-paths") != want {
			t.Errorf("want %d warnings:\n%s", want, got)
		}
	}
}

func BenchmarkLayOutWithMapPaths(b *testing.B) {
	r := rendererWith(b, withMapPaths)
	var apps []*App
	for _, app := range usualApps(3000) {
		apps = append(apps, r.App(servicesOf(app), nil))
	}
	for b.Loop() {
		r.Render(apps, Machine{}, nil)
	}
}
