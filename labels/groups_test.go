package labels

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestMissingOrMisspeltGroupIsAWarningAndAnotherGroupIsNot(t *testing.T) {
	const typo, missing = `did you mean "external"?`, "for example to external"
	for labels, want := range map[string]string{
		"HAPROXY_0_VHOST=a.test":                          missing,
		"HAPROXY_GROUP= ":                                 missing,
		"HAPROXY_GRUOP=external":                          `correct the name of the label "HAPROXY_GRUOP"`,
		"haproxy_group=external":                          `"haproxy_group"`,
		"HAPROXY_0_GROUPS=external":                       `"HAPROXY_0_GROUPS"`,
		"HAPROXY_GROUP=External":                          typo,
		"HAPROXY_GROUP=extrenal":                          typo,
		"HAPROXY_GROUP=exernal":                           typo,
		"HAPROXY_GROUP=extermal":                          typo,
		"HAPROXY_GROUP=externall":                         typo,
		"HAPROXY_GROUP=internal external":                 typo,
		"HAPROXY_GROUP=external&HAPROXY_0_GROUP=extrenal": typo,
		"":                                "",
		"HAPROXY_GROUP=external":          "",
		"HAPROXY_GROUP=external,extrenal": "",
		"HAPROXY_GROUP=internal&HAPROXY_0_VHOTS=their.own": "",
		"HAPROXY_0_GROUP=internal":                         "",
		"HAPROXY_GRUOP=internal":                           "",
		"HAPROXY_GROUP=external2":                          "",
		"HAPROXY_GROUP=external-eu":                        "",
		"HAPROXY_GROUP=edge-b":                             "",
		"HAPROXY_GROUP=zoneb":                              "",
	} {
		def := &marathon.App{ID: "/shop", Ports: []marathon.Port{{Service: 10000}}, Labels: map[string]string{}}
		for pair := range strings.SplitSeq(labels, "&") {
			if key, value, ok := strings.Cut(pair, "="); ok {
				def.Labels[key] = value
			}
		}
		_, got := Services(App{Definition: def}, Options{Groups: []string{"external", "edge-a", "zonea"}})
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || got[0].Severity != problem.Warning || !strings.Contains(got[0].Message, want)) {
			t.Errorf("%s: got %v, want %q", labels, got, want)
		}
	}
}
