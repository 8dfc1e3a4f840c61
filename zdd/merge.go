// Package zdd merges the colours of a blue/green deployment into one app, and
// chooses the old tasks that drain.
package zdd

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// GroupID returns the id under which an app with these labels is served as one
// colour of a deployment, or "" if it is in no deployment group.
func GroupID(appLabels map[string]string) string {
	group := strings.TrimSpace(appLabels[labels.DeploymentGroup])
	if group == "" || group[0] == '/' {
		return group
	}
	return "/" + group
}

// Merge combines the colours of a deployment group into one app. It has the
// group's id, the old colour's definition, and the tasks of all colours. A
// malformed colour is left out, unless all are malformed. There must be at
// least one colour.
func Merge(colours []labels.App) (labels.App, []problem.Problem) {
	var (
		merged   labels.App
		problems []problem.Problem
	)
	for _, colour := range colours {
		def := colour.Definition
		if def.Malformed != "" {
			problems = append(problems, problem.Fail(def.ID, "", "the definition cannot be read: "+def.Malformed))
			continue
		}
		problems = append(problems, lint(def)...)
		if merged.Definition == nil {
			merged = colour
		} else {
			merged = mergeTwo(merged, colour)
		}
	}
	if merged.Definition == nil {
		merged, problems = colours[0], nil // reported along with its labels
	}
	problems = append(problems, strangers(colours, merged.Definition)...)
	def := *merged.Definition
	def.ID = appid.In(appid.Cluster(def.ID), GroupID(def.Labels))
	merged.Definition = &def
	return merged, problems
}

func mergeTwo(a, b labels.App) labels.App {
	older, newer := b, a
	if StartedAt(a.Definition.Labels).Before(StartedAt(b.Definition.Labels)) {
		older, newer = a, b
	}
	// A canary can be rolled back, and then the earlier colour is the one that grows.
	if _, ok := newer.Definition.Labels[labels.DeploymentNewInstances]; ok &&
		older.Definition.ScaledAt.After(newer.Definition.ScaledAt) {
		older, newer = newer, older
	}
	// Sorting by id makes every balancer drain the same tasks, in every update.
	tasks := slices.SortedFunc(slices.Values(older.Tasks), func(a, b labels.Task) int { return cmp.Compare(a.ID, b.ID) })
	healthy := countHealthy(newer)
	target, ok := targetOf(newer.Definition)
	if !ok {
		target = older.Definition.Instances
	}
	for i, left := 0, min(healthy, healthy+older.Definition.Instances-target); i < len(tasks) && left > 0; i++ {
		if !hasEnded(tasks[i]) {
			tasks[i].Draining = true
			left--
		}
	}
	for _, task := range newer.Tasks {
		task.Definition = cmp.Or(task.Definition, newer.Definition)
		tasks = append(tasks, task)
	}
	return labels.App{Definition: older.Definition, Tasks: tasks}
}

// hasEnded is true for a task that Marathon still lists, without ports, though it is no instance any more.
func hasEnded(task labels.Task) bool {
	return slices.Contains([]string{"TASK_FINISHED", "TASK_FAILED", "TASK_KILLED", "TASK_ERROR", "TASK_GONE", "TASK_DROPPED", "TASK_UNKNOWN"}, task.State)
}

// countHealthy counts the tasks that can take an old one's place.
func countHealthy(app labels.App) int {
	count := 0
	for _, task := range app.Tasks {
		checked := len(cmp.Or(task.Definition, app.Definition).HealthChecks) > 0
		running := task.State == "TASK_RUNNING" || task.State == ""
		if task.Why() == "" && !task.Draining && (checked && task.Healthy == marathon.Yes || !checked && running) {
			count++
		}
	}
	return count
}

func targetOf(def *marathon.App) (int, bool) {
	target, err := strconv.Atoi(strings.TrimSpace(def.Labels[labels.DeploymentTargetInstances]))
	return target, err == nil && target >= 0
}

// StartedAt returns when a colour was deployed. A missing or unreadable label
// gives the zero time, which is oldest. A time without a zone counts as UTC, so
// that all balancers agree.
func StartedAt(appLabels map[string]string) time.Time {
	text := strings.Replace(strings.TrimSpace(appLabels[labels.DeploymentStartedAt]), " ", "T", 1)
	for _, clock := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405", "2006-01-02"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(clock+zone, text); err == nil {
				return at
			}
		}
	}
	return time.Time{}
}

func lint(def *marathon.App) []problem.Problem {
	var problems []problem.Problem
	if value, ok := def.Labels[labels.DeploymentStartedAt]; ok && StartedAt(def.Labels).IsZero() {
		problems = append(problems, problem.Warn(def.ID, labels.DeploymentStartedAt,
			problem.Quote(value)+": want a time such as 2026-01-31T12:00:00; this colour counts as the oldest"))
	}
	if value, ok := def.Labels[labels.DeploymentTargetInstances]; ok {
		if _, ok := targetOf(def); !ok {
			problems = append(problems, problem.Warn(def.ID, labels.DeploymentTargetInstances,
				problem.Quote(value)+": want a number of tasks; the old colour's count is used"))
		}
	}
	return problems
}
