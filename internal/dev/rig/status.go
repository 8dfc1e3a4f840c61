package rig

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// A StatusJSON is /_mlb/status as a user's script would read it. It shares no
// type with the product, so that a renamed field fails a test.
type StatusJSON struct {
	Marathon         string
	Ready, Streaming bool
	LastSync         time.Time
	Waiting          string
	Clusters         []struct {
		Name, Marathon string
		Up, Streaming  bool
		HeldRemovals   int
	}
	Problems []Problem
	// Changes has the newest change first.
	Changes      []struct{ Kind, Reason string }
	Certificates []struct{ NotAfter time.Time }
	Services     []Service
}

// A Service is one entry of the status.
type Service struct {
	App, State, Pending string
	InConfig            bool
	VHosts              []string
	Shares              []struct {
		VHost, Path string
		Percent     float64
	}
	Tasks []struct {
		ID, Address, State, Reason string
		Pending                    bool
		HAProxy                    struct{ Status, Check string }
	}
}

// Service returns the first service of an app, or the zero value if it has none.
func (s StatusJSON) Service(app string) Service {
	if i := slices.IndexFunc(s.Services, func(service Service) bool { return service.App == app }); i >= 0 {
		return s.Services[i]
	}
	return Service{}
}

// A Problem is one entry of the status. App is empty for a problem of the balancer itself.
type Problem struct{ App, Label, Severity, Message string }

// ReloadReasons returns the reasons for reloads that hold all the words, newest first.
func (s StatusJSON) ReloadReasons(words ...string) (reasons []string) {
	for _, change := range s.Changes {
		if change.Kind == "reload" && testbed.ContainsAll(change.Reason, words...) {
			reasons = append(reasons, change.Reason)
		}
	}
	return reasons
}

func (b *Balancer) readStatus() (status StatusJSON, err error) {
	response, err := b.Stats("/_mlb/status").Do()
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal([]byte(response.Body), &status); err != nil {
		return status, fmt.Errorf("read the status from %.200q: %w", response.Body, err)
	}
	return status, nil
}

// StatusJSON reads the status once.
func (b *Balancer) StatusJSON() StatusJSON {
	b.t.Helper()
	status, err := b.readStatus()
	Must(b.t, err)
	return status
}

// AwaitStatusJSON waits until the status is acceptable, and returns it.
func (b *Balancer) AwaitStatusJSON(what string, acceptable func(StatusJSON) bool) (status StatusJSON) {
	b.t.Helper()
	testbed.Eventually(b.t, func() (err error) {
		if status, err = b.readStatus(); err == nil && !acceptable(status) {
			err = fmt.Errorf("want %s in the status %+v", what, status)
		}
		return err
	})
	return status
}

// AwaitVerdicts waits until the status shows HAProxy's status for each of the app's tasks, in any order.
func (a AppHandle) AwaitVerdicts(want ...string) Service {
	a.Balancer.t.Helper()
	return a.Balancer.AwaitStatusJSON(fmt.Sprintf("%s with %q", a.ID, want), func(s StatusJSON) bool {
		var got []string
		for _, task := range s.Service(a.ID).Tasks {
			got = append(got, task.HAProxy.Status)
		}
		return slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}).Service(a.ID)
}

// AwaitReloads waits for a number of reloads whose reason holds all the words,
// fails the test if there are more, and returns the reasons, newest first.
func (b *Balancer) AwaitReloads(want int, words ...string) []string {
	b.t.Helper()
	what := fmt.Sprintf("%d reloads for %q", want, words)
	reasons := b.AwaitStatusJSON(what, func(s StatusJSON) bool { return len(s.ReloadReasons(words...)) >= want }).ReloadReasons(words...)
	if len(reasons) != want {
		b.t.Errorf("want %s, got %q", what, reasons)
	}
	return reasons
}

// AwaitError waits until the status and the log both show an error of that app
// and label whose message holds all the words. App and label are empty for an error
// of the balancer itself. Give only words that name the cause, such as the bad value.
func (b *Balancer) AwaitError(app, label string, words ...string) Problem {
	b.t.Helper()
	return b.awaitProblem("error", app, label, words)
}

// AwaitWarning is like AwaitError, for a warning.
func (b *Balancer) AwaitWarning(app, label string, words ...string) Problem {
	b.t.Helper()
	return b.awaitProblem("warning", app, label, words)
}

func (b *Balancer) awaitProblem(severity, app, label string, words []string) Problem {
	b.t.Helper()
	index := func(s StatusJSON) int {
		return slices.IndexFunc(s.Problems, func(p Problem) bool {
			return p.Severity == severity && p.App == app && p.Label == label && testbed.ContainsAll(p.Message, words...)
		})
	}
	what := fmt.Sprintf("a problem with severity %s, app %q, label %q and the words %q", severity, app, label, words)
	status := b.AwaitStatusJSON(what, func(s StatusJSON) bool { return index(s) >= 0 })
	b.AwaitLog(append([]string{app, label}, words...)...)
	return status.Problems[index(status)]
}

// AwaitNoError waits until the errors of an app have gone, or with "" those of the
// balancer itself. To check that there never was one, use WantMetric on Failures.
func (b *Balancer) AwaitNoError(app string) {
	b.t.Helper()
	b.AwaitStatusJSON(fmt.Sprintf("no error with app %q", app), func(s StatusJSON) bool {
		return !slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.App == app && p.Severity == "error" })
	})
}
