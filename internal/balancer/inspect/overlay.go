package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// CheckOver reports what would come of deploying some files to a live cluster. It
// lists their apps, and of the live ones only those that they give a new problem.
func (i Inspector) CheckOver(ctx context.Context, live []*labels.App, files Subject) (*Report, error) {
	// This build has no placeholder tasks, so that a suspended app holds nothing.
	now, err := i.build(ctx, live)
	if err != nil {
		return nil, err
	}
	i.holders = now.Applied(now.Feedback()).Memory.Holders
	before, err := i.Check(ctx, Subject{Apps: live})
	if err != nil {
		return nil, err
	}
	after, err := i.Check(ctx, Subject{Apps: deploy(files.Apps, live), Files: files.Files})
	if err != nil {
		return nil, err
	}
	after.keepChangesSince(before)
	return after, nil
}

// deploy returns the cluster as it would be with the given apps.
func deploy(apps, live []*labels.App) []*labels.App {
	cluster, now := slices.Clone(live), time.Now()
	places := make(map[string]int, len(live))
	for i, app := range live {
		places[app.Definition.ID] = i
	}
	for _, app := range apps {
		def := *app.Definition
		def.ConfiguredAt, def.Ports = now, slices.Clone(def.Ports)
		at, replaces := places[def.ID]
		if !replaces {
			cluster = append(cluster, &labels.App{Definition: &def})
			continue
		}
		// Where an update leaves a service port open, the app keeps the one that it has.
		for index, old := range live[at].Definition.Ports {
			if index < len(def.Ports) && def.Ports[index].Service == 0 {
				def.Ports[index].Service = old.Service
			}
		}
		cluster[at] = &labels.App{Definition: &def}
	}
	return cluster
}

// keepChangesSince drops what the files have no part in. A global template's
// error stays, since it keeps the files from being served too.
func (r *Report) keepChangesSince(before *Report) {
	old := make(map[problem.Problem]bool, len(before.Problems))
	for _, p := range before.Problems {
		old[p] = true
	}
	apps := r.Apps
	r.Apps, r.Problems = nil, slices.DeleteFunc(r.globalProblems(), func(p problem.Problem) bool {
		return old[p] && p.Severity != problem.Error
	})
	for _, app := range apps {
		if app.File == "" {
			wasExcluded := app.Verdict == Excluded && slices.ContainsFunc(app.Problems, func(p problem.Problem) bool {
				return old[p] && p.Severity == problem.Error
			})
			app.Problems = slices.DeleteFunc(app.Problems, func(p problem.Problem) bool { return old[p] })
			if wasExcluded || len(app.Problems) == 0 {
				continue
			}
			app.Notes = []string{"this app is live, and the files would give it these problems"}
		}
		r.Apps, r.Problems = append(r.Apps, app), append(r.Problems, app.Problems...)
	}
	r.Problems = problem.Sorted(r.Problems)
}
