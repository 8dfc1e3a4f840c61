package source

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
)

// saveGap keeps a busy cluster from being written out for every change.
const saveGap = 10 * time.Second

// A SavedApps is the file in which the served apps outlive the process, so that the next
// one can go on serving those that a short list lacks.
type SavedApps struct {
	// Read returns fs.ErrNotExist if nothing was saved.
	Read  func() ([]byte, error)
	Write func([]byte) error
	// InConfig reports whether the config on disk has a server for a task. The file
	// can be older than the config, and must not bring a dead task back.
	InConfig func(*labels.App, labels.Task) bool
}

type savedFile struct {
	Apps []*labels.App `json:"apps"`
}

// load returns nothing if there is no file.
func (s *SavedApps) load() ([]*labels.App, error) {
	text, err := s.Read()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file savedFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	return withTasks(file.Apps, s.InConfig), nil
}

func (s *SavedApps) save(apps []*labels.App) error {
	text, err := json.Marshal(savedFile{apps})
	if err != nil {
		return err
	}
	return s.Write(text)
}

// withTasks returns copies of the apps with only the wanted tasks, and no app that has none.
func withTasks(apps []*labels.App, wanted func(*labels.App, labels.Task) bool) (kept []*labels.App) {
	for _, app := range apps {
		if app == nil || app.Definition == nil {
			continue
		}
		tasks := slices.DeleteFunc(slices.Clone(app.Tasks), func(t labels.Task) bool { return !wanted(app, t) })
		if len(tasks) > 0 {
			kept = append(kept, &labels.App{Definition: app.Definition, Tasks: tasks})
		}
	}
	return kept
}

// startSaving reads what an earlier run has saved, and has each snapshot saved from now on.
func (f *follower) startSaving(ctx context.Context) {
	var err error
	if f.saved, err = f.Saved.load(); err != nil {
		f.Log.Warnf("going on without the apps that the last run saved, which cannot be read: %v", err)
	}
	latest, publish := schedule.NewMailbox[*Snapshot](), f.publish
	f.publish = func(s Snapshot) {
		publish(s)
		latest.Put(func(news **Snapshot) { *news = &s })
	}
	f.workers.Go(func() { f.keepSaved(ctx, latest) })
}

// keepSaved saves the apps of the latest snapshot from time to time, and once more when ctx ends.
func (o Options) keepSaved(ctx context.Context, latest *schedule.Mailbox[*Snapshot]) {
	isServed := func(app *labels.App, t labels.Task) bool {
		return t.Why() == "" && o.State.MayServe(app.Definition.Labels)
	}
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-latest.Ready():
		}
		if snapshot := latest.Take(); snapshot != nil {
			if err := o.Saved.save(withTasks(snapshot.Apps, isServed)); err != nil {
				o.Log.Debugf("going on without saving the served apps: %v", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(saveGap):
		}
	}
}
