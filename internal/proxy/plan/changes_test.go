package plan

import (
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func TestChangesListOnlyTheLinesThatDiffer(t *testing.T) {
	const defaults = "defaults\n  mode tcp\ndefaults\n  mode http\n"
	old := conf.Parse(defaults+"backend a\n  server 1\n  server 2\nbackend gone\n  server 3\n", conf.Map{Name: "hosts.map", Text: "a.test a\n"})
	next := conf.Parse(defaults+"userlist u\n  user ada password x\nbackend a\n  server 2\n  server 4\n", conf.Map{Name: "hosts.map", Text: "a.test a\nb.test b\n"})
	all := []string{
		"+ userlist u: user ada password ***", "- backend a: server 1", "+ backend a: server 4",
		"- backend gone: server 3", "+ hosts.map: b.test b",
	}
	for name, c := range map[string]struct{ got, want []string }{
		"all":      {Changes(old, next, 5), all},
		"cut":      {Changes(old, next, 2), []string{all[0], all[1], "… and more"}},
		"none":     {Changes(next, next, 5), nil},
		"from nil": {Changes(nil, conf.Parse("global\n  maxconn 1\n"), 5), []string{"+ global: maxconn 1"}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}
