package inspect

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A Verdict is the result of `check` for one app.
type Verdict string

// The verdicts on an app.
const (
	Served   Verdict = "served"
	Hidden   Verdict = "hidden"   // it exposes no port to this balancer
	Excluded Verdict = "excluded" // an error keeps all its ports out of the config
)

// A Report is the answer of `check`. CI scripts read its JSON, so the keys must
// not change.
type Report struct {
	// HAProxy is the version that checked the config, or empty if none did.
	HAProxy string      `json:"haproxy"`
	Apps    []AppReport `json:"apps"`
	// Problems holds the problems of all apps and of the global templates.
	Problems []problem.Problem `json:"problems"`
	Notes    []string          `json:"notes"`
}

// An AppReport is the part of a report about one app definition.
type AppReport struct {
	ID   string `json:"id"`
	File string `json:"file"`
	// ServedAs differs from the id for a colour of a deployment group.
	ServedAs string            `json:"servedAs"`
	Verdict  Verdict           `json:"verdict"`
	Routes   []Route           `json:"routes"`
	Problems []problem.Problem `json:"problems"`
	Notes    []string          `json:"notes"`

	idle bool // it is deployed, and has no task in service
}

// Passes reports whether no app is excluded and no global template has an
// error. If strict is set, any problem fails the check.
func (r *Report) Passes(strict bool) bool {
	if strict {
		return len(r.Problems) == 0
	}
	return !slices.ContainsFunc(r.Apps, func(app AppReport) bool { return app.Verdict == Excluded }) &&
		!problem.Fatal(r.globalProblems())
}

func (r *Report) globalProblems() []problem.Problem {
	return slices.DeleteFunc(slices.Clone(r.Problems), func(p problem.Problem) bool { return p.App != "" })
}

// WriteJSON writes the report for programs. No list in it is ever null.
func (r *Report) WriteJSON(w io.Writer) error {
	mark := json.MarshalToFunc(func(out *jsontext.Encoder, p problem.Problem) error {
		return json.MarshalEncode(out, ReportedProblem{p, problem.HasOutage([]problem.Problem{p})})
	})
	return json.MarshalEncode(jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)), r, json.WithMarshalers(mark))
}

// A ReportedProblem is a problem as the JSON of a report has it.
type ReportedProblem struct {
	problem.Problem
	// Outage is set if it leaves some of the app's requests with no server or no route.
	Outage bool `json:"outage"`
}

// WriteText writes the report for people.
func (r *Report) WriteText(w io.Writer) error {
	var s Sheet
	for _, app := range r.Apps {
		s.Heading(app.title())
		for _, route := range app.Routes {
			s.Route(route)
		}
		s.Problems(app.Problems)
		s.notes(app.Notes)
	}
	s.Heading(r.summary())
	s.Problems(r.globalProblems())
	s.notes(r.Notes)
	return s.Print(w)
}

func (a AppReport) title() string {
	title := a.ID + ": " + string(a.Verdict)
	if a.ServedAs != a.ID && a.Verdict == Served {
		title += " as " + a.ServedAs
	}
	if a.File != "" {
		title += " (" + a.File + ")"
	}
	return title
}

func (r *Report) summary() string {
	verdicts, severities := map[Verdict]int{}, map[problem.Severity]int{}
	for _, app := range r.Apps {
		verdicts[app.Verdict]++
	}
	for _, p := range r.Problems {
		severities[p.Severity]++
	}
	parts := []string{count(len(r.Apps), "app")}
	for _, verdict := range []Verdict{Served, Hidden, Excluded} {
		if verdicts[verdict] > 0 {
			parts = append(parts, fmt.Sprint(verdicts[verdict], " ", verdict))
		}
	}
	summary := fmt.Sprintf("%s; %s, %s.", strings.Join(parts, ", "),
		count(severities[problem.Error], "error"), count(severities[problem.Warning], "warning"))
	if r.HAProxy != "" {
		summary += " Checked with HAProxy " + r.HAProxy + "."
	}
	return summary
}
