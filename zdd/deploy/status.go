package deploy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A status is what a balancer's own status route says of the group.
type status struct {
	problems []problem.Problem
	// tasks holds the ids of the tasks that it has in service or draining.
	tasks []string
}

// A fault is an error that a balancer reports.
type fault struct{ problem.Problem }

// outcomes end the message of an error that keeps all of an app's labels from being used.
var outcomes = strings.NewReplacer("; the app is excluded", "", "; until then the app keeps its last good labels", "")

// cause is the same whether or not the balancer has last good labels to fall back on.
func (f fault) cause() string { return outcomes.Replace(f.String()) }

// rejectsLabels tells such an error from one that costs only a part of the app, as a busy port does.
func (f fault) rejectsLabels() bool { return f.cause() != f.String() }

func (r report) faults() (faults []fault) {
	for _, p := range r.problems() {
		if p.Severity == problem.Error {
			faults = append(faults, fault{p})
		}
	}
	return faults
}

func (r report) problems() []problem.Problem {
	if r.status == nil {
		return nil
	}
	return r.status.problems
}

// quote says which balancer has a problem.
func (r report) quote(p problem.Problem) string {
	return fmt.Sprintf("the balancer at %s reports %s", r.balancer, p)
}

// quoteFirst quotes the first fault that matches, or returns "".
func quoteFirst(reports []report, matches func(fault) bool) string {
	for _, r := range reports {
		for _, f := range r.faults() {
			if matches(f) {
				return r.quote(f.Problem)
			}
		}
	}
	return ""
}

// status returns nil if the balancer has no such route, as the original has not, or does not let us read it.
func (b balancer) status(ctx context.Context, group string) (*status, error) {
	response, err := b.Get(ctx, "/_mlb/status")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "application/json" {
		return nil, nil
	}
	var all struct {
		Problems []problem.Problem `json:"problems"`
		Services []struct {
			App   string `json:"app"`
			Tasks []struct {
				ID    string `json:"id"`
				State string `json:"state"`
			} `json:"tasks"`
		} `json:"services"`
	}
	if err := json.UnmarshalRead(http.MaxBytesReader(nil, response.Body, maxStatsBytes), &all, lenient); err != nil {
		return nil, fmt.Errorf("read /_mlb/status: %w", err)
	}
	s := &status{problems: slices.DeleteFunc(all.Problems, func(p problem.Problem) bool { return p.App != group })}
	for _, service := range all.Services {
		for _, t := range service.Tasks {
			if service.App == group && t.State != "out" {
				s.tasks = append(s.tasks, t.ID)
			}
		}
	}
	return s, nil
}
