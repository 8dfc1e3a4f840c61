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
			if got := mapText(p.After.Maps, conf.CheckMap); fmt.Sprint(ops) != c.ops || got != c.after || (p.Reload != "") != c.reloads {
				t.Errorf("got %v and then %q, with the reload %q", ops, got, p.Reload)
			}
		})
	}
}

func TestRoutingMapIsSwappedUnlessAReloadFollows(t *testing.T) {
	with := func(entries string, lines ...string) *conf.Document {
		doc := backendX(lines...)
		doc.Maps = []conf.Map{{Name: "m", Text: entries}}
		return doc
	}
	running := with("a x\nb x\n")
	for name, c := range map[string]struct {
		desired      *conf.Document
		swaps, after string
	}{
		"the same entries":      {with("a x\nb x\n"), "", "a x\nb x\n"},
		"another value":         {with("a y\nb x\n"), `change "a" in m`, "a y\nb x\n"},
		"another key":           {with("a x\nc x\n"), `change "b" and 1 more in m`, "a x\nc x\n"},
		"another order":         {with("b x\na x\n"), "reorder m", "b x\na x\n"},
		"a new backend as well": {with("a y\n", "backend y"), "", "a x\nb x\n"},
	} {
		if p := Diff(running, c.desired, conf.Oldest); Describe(p.Swaps) != c.swaps || p.After.Maps[0].Text != c.after {
			t.Errorf("%s: got %q and then %q", name, Describe(p.Swaps), p.After.Maps[0].Text)
		}
	}
}
