package plan

import (
	"fmt"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func TestEntriesOfTheCheckMapChangeWithoutAReload(t *testing.T) {
	with := func(entries string, lines ...string) *conf.Document {
		doc := backendX(lines...)
		doc.Maps = []conf.Map{{Name: conf.CheckMap, Text: entries}}
		return doc
	}
	running := with("a /old\nb /old\n")
	for name, c := range map[string]struct {
		desired    *conf.Document
		ops, after string
		reloads    bool
	}{
		"one is added":                  {with("a /old\nb /old\nc /new\n"), "[c /new]", "a /old\nb /old\nc /new\n", false},
		"one changes":                   {with("a /new\nb /old\n"), "[a /new]", "a /new\nb /old\n", false},
		"one goes":                      {with("a /old\n"), "[]", "a /old\n", false},
		"none goes ahead of its reload": {with("c /new\n", "  retries 9"), "[c /new]", "c /new\na /old\nb /old\n", true},
	} {
		t.Run(name, func(t *testing.T) {
			p := Diff(running, c.desired, conf.Oldest)
			ops := []string{}
			for _, op := range p.MapOps {
				ops = append(ops, op.Key+" "+op.Value)
			}
			if got := checkEntries(p.After.Maps); fmt.Sprint(ops) != c.ops || got != c.after || (p.Reload != "") != c.reloads {
				t.Errorf("got %v and then %q, with the reload %q", ops, got, p.Reload)
			}
		})
	}
}
