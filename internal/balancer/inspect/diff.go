package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A Comparison is the answer of `diff`.
type Comparison struct {
	*outcome
	differs bool
	sheet   Sheet
}

// A Candidate is a balancer that is yet to start.
type Candidate struct {
	Apps []*labels.App
	// Pipeline and Certs have its own paths, where the inspector has temporary ones.
	Pipeline pipeline.Options
	Certs    []string
	// Redact hides the secrets that it knows.
	Redact func(string) string
}

// Diff compares what the candidate would serve with what running balancers do.
func (i Inspector) Diff(ctx context.Context, candidate Candidate, running []RunningConfig) (*Comparison, error) {
	checked, err := i.build(ctx, candidate.Apps)
	if err != nil {
		return nil, err
	}
	if problems := problem.Sorted(checked.problems[""]); problem.Fatal(problems) {
		return nil, errors.New("a balancer would not apply this config: " + Printable(candidate.Redact(problems[0].String())))
	}
	result := pipeline.New(candidate.Pipeline).Build(pipeline.Input{Apps: candidate.Apps, Certs: candidate.Certs, Feedback: checked.Feedback()})
	c := &Comparison{outcome: newOutcome(result)}
	ours := withPlainNames(result.Config.Document)
	for _, config := range running {
		theirs := withPlainNames(config.Document)
		owners := ownersIn(result.Config.Routes, theirs, ours)
		c.add(config.balancer, list(theirs, owners, candidate.Redact), list(ours, owners, candidate.Redact))
	}
	c.sheet.Row("note", "the sections global, defaults and `listen stats` are not compared")
	if i.Sandbox == nil {
		c.sheet.notes(i.notes())
	}
	c.sheet.hide(candidate.Redact)
	return c, nil
}

// Differs reports whether any balancer serves something else than we would.
func (c *Comparison) Differs() bool { return c.differs }

// WriteText writes the comparison for people.
func (c *Comparison) WriteText(w io.Writer) error { return c.sheet.Print(w) }

// add lists the differences from one balancer, by app.
func (c *Comparison) add(balancer string, theirs, ours listing) {
	byApp := map[string][]change{}
	titles := slices.AppendSeq(slices.Collect(maps.Keys(theirs.parts)), maps.Keys(ours.parts))
	slices.Sort(titles)
	for _, title := range slices.Compact(titles) {
		for _, change := range changesIn(title, theirs.parts[title], ours.parts[title]) {
			byApp[change.app] = append(byApp[change.app], change)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byApp)) {
		switch {
		case id == "":
			c.sheet.Heading("Shared by all apps:")
			c.sheet.changes(byApp[id])
		case theirs.apps[id] == ours.apps[id]:
			c.sheet.Heading(id + ": differs")
			c.sheet.changes(byApp[id])
		case ours.apps[id]:
			c.sheet.Heading(id + ": would be served, and is not now")
		default:
			c.sheet.Heading(id + ": is served now, and would not be")
		}
		c.reasons(id, theirs.apps[id], ours.apps[id])
	}
	c.differs = c.differs || len(byApp) > 0
	c.sheet.Heading(fmt.Sprintf("The balancer at %s %s.", balancer, verdictOn(byApp)))
}

// reasons adds what we know of an app that may explain a difference.
func (c *Comparison) reasons(id string, isServed, wouldBe bool) {
	app := c.appOf(id)
	if app == nil {
		if id != "" {
			c.sheet.Row("note", "Marathon has no such app")
		}
		return
	}
	services := c.routes.services(app)
	for _, service := range services {
		if service.InConfig && !isServed && wouldBe {
			c.sheet.Route(service.Route)
		}
	}
	if c.sheet.Problems(c.problemsOf(app)); isServed && !wouldBe {
		c.sheet.Row("note", "it is "+c.statusOf(app, services))
		c.sheet.notes(c.hiddenPorts(app))
	}
}

func verdictOn(byApp map[string][]change) string {
	const legend = "; - marks its lines, and + ours"
	switch shared := len(byApp[""]) > 0; {
	case len(byApp) == 0:
		return "serves the same"
	case !shared:
		return "differs in " + count(len(byApp), "app") + legend
	case len(byApp) == 1:
		return "differs in shared lines" + legend
	}
	return "differs in shared lines and " + count(len(byApp)-1, "app") + legend
}

// A change is a line that only one side has in that place.
type change struct {
	listedLine
	// where is the title of the section or map, and mark is "-", "+" or "moved".
	where, mark string
}

// changesIn compares the lines of one section. Their order counts, since the first rule that applies wins.
func changesIn(where string, theirs, ours []listedLine) (changes []change) {
	meanings := func(lines []listedLine) (all []string) {
		for _, line := range lines {
			all = append(all, line.meaning)
		}
		return all
	}
	a, b := meanings(theirs), meanings(ours)
	if slices.Equal(a, b) {
		return nil
	}
	for _, op := range difflib.NewMatcherWithJunk(a, b, false, nil).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		for _, line := range theirs[op.I1:op.I2] {
			if op.J1 < op.J2 { // a custom line may name no app, but we know who wrote the one in its place
				line.app = cmp.Or(line.app, ours[op.J1].app)
			}
			changes = append(changes, change{line, where, "-"})
		}
		for _, line := range ours[op.J1:op.J2] {
			changes = append(changes, change{line, where, "+"})
		}
	}
	return joinMoves(changes)
}

// joinMoves makes one change of a line that is taken out in one place and put in at another.
func joinMoves(changes []change) []change {
	removed := map[string][]int{}
	for i, c := range changes {
		if c.mark == "-" {
			removed[c.meaning] = append(removed[c.meaning], i)
		}
	}
	for i, c := range changes {
		if places := removed[c.meaning]; c.mark == "+" && len(places) > 0 {
			changes[i].mark, changes[places[0]].mark, removed[c.meaning] = "moved", "", places[1:]
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return c.mark == "" })
}

func (s *Sheet) changes(changes []change) {
	for i, c := range changes {
		if i == 0 || changes[i-1].where != c.where {
			s.Row("in", c.where)
		}
		s.Row(c.mark, c.text)
	}
}
