// Package problem defines the one value that says what is wrong with an app.
// The log, the status page, the metrics and `check` all read it.
package problem

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether the app is still served despite a problem.
type Severity string

const (
	// Warning means that the app is served, though not quite as its labels ask.
	Warning Severity = "warning"
	// Error means that the app's definition is not served.
	Error Severity = "error"
)

// A Problem names an app, the label at fault and the fix. App is empty when
// the fault lies in the balancer's own set-up.
type Problem struct {
	App      string   `json:"app"`
	Label    string   `json:"label"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`

	outage bool
}

// Warn returns a problem that leaves the app served.
func Warn(app, label, message string) Problem {
	return Problem{App: app, Label: label, Severity: Warning, Message: message}
}

// Fail returns a problem that keeps the app's definition from being served.
func Fail(app, label, message string) Problem {
	return Problem{App: app, Label: label, Severity: Error, Message: message}
}

func (p Problem) String() string {
	parts := slices.DeleteFunc([]string{p.App, p.Label, p.Message}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// Fatal reports whether any of the problems is an error.
func Fatal(problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.Severity == Error })
}

// Sorted orders problems in place, errors first and then by app, and drops repeats.
func Sorted(problems []Problem) []Problem {
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.App, b.App),
			cmp.Compare(a.Label, b.Label), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(problems)
}

// MostPerApp is how many of one app's problems are shown.
const MostPerApp = 200

// Abridged drops each app's problems past MostPerApp, and adds a warning that says so.
// It takes and returns them sorted.
func Abridged(problems []Problem) []Problem {
	var notes []Problem
	counts := map[string]int{}
	problems = slices.DeleteFunc(problems, func(p Problem) bool {
		if counts[p.App]++; counts[p.App] == MostPerApp+1 {
			notes = append(notes, Warn(p.App, "", fmt.Sprintf("only the first %d problems are shown; fix those to see the rest", MostPerApp)))
		}
		return counts[p.App] > MostPerApp
	})
	if notes == nil {
		return problems
	}
	return Sorted(append(problems, notes...))
}

// Quote shows a user's text inside a message: escaped, and cut to a readable length.
func Quote(text string) string {
	const maxLength = 120
	if len(text) > maxLength {
		return fmt.Sprintf("%q…", strings.ToValidUTF8(text[:maxLength], ""))
	}
	return fmt.Sprintf("%q", text)
}

// Cause returns the innermost error. It drops a temporary file's random name, which would make a problem look new each time.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
