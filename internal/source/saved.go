package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
)

const (
	// saveGap keeps a busy cluster from being written out for every change.
	saveGap = 10 * time.Second
	// One of several clusters may have to be served from its file alone. So that is
	// written for every change, as far as it takes only one part in saveShare of the time.
	saveShare = 10
)

// A SavedApps is the file in which the served apps outlive the process, so that the next one
// can go on serving those that a short list lacks, or all while the cluster does not answer.
type SavedApps struct {
	// Read returns fs.ErrNotExist if nothing was saved.
	Read func() ([]byte, error)
	// Write does nothing if the file has the text already.
	Write func([]byte) error
	// InConfig reports whether the config on disk has a server for a task. A file that is
	// not whole can be older than the config, and must not bring a dead task back.
	InConfig func(*labels.App, labels.Task) bool
	// Outdated is set if that config was written without the cluster, which may have been long ago.
	Outdated bool
}

type savedFile struct {
	Apps []*labels.App `json:"apps"`
	// Whole is set if it was written for each change, with all that a config depends on.
	Whole bool `json:"whole,omitzero"`
}

// load returns nothing if there is no file, or none that can be read.
func (o Options) load() (file savedFile) {
	text, err := o.Saved.Read()
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			o.Log.Warnf("going on without the apps that the last run saved, which cannot be read: %v", err)
		}
		return savedFile{}
	}
	file.Apps = slices.DeleteFunc(file.Apps, func(app *labels.App) bool { return app == nil || app.Definition == nil })
	if file.Whole = file.Whole && !o.Saved.Outdated; !file.Whole {
		file.Apps = withTasks(file.Apps, o.Saved.InConfig)
	}
	return file
}

func (o Options) isServed(app *labels.App, t labels.Task) bool {
	return t.Why() == "" && o.State.MayServe(app.Definition.Labels)
}

// encode returns a savedFile. It takes one app at a time, which keeps a large cluster from being in memory three more times.
func (o Options) encode(apps []*labels.App, sizeHint int) ([]byte, error) {
	text := bytes.NewBuffer(make([]byte, 0, sizeHint+sizeHint/16))
	fmt.Fprintf(text, `{"whole":%t,"apps":[`, o.Several)
	encoder, separator := json.NewEncoder(text), ""
	for i := range apps {
		for _, app := range o.toSave(apps[i : i+1]) {
			text.WriteString(separator)
			if separator = ","; encoder.Encode(app) != nil {
				return nil, fmt.Errorf("%s cannot be written as JSON", app.Definition.ID)
			}
		}
	}
	text.WriteString("]}\n")
	return text.Bytes(), nil
}

func (o Options) toSave(apps []*labels.App) []*labels.App {
	if !o.Several {
		return withTasks(apps, o.isServed)
	}
	// An IP-per-task app can move the service port of another, even if it is not served.
	return slices.DeleteFunc(slices.Clone(apps), func(app *labels.App) bool {
		return !o.State.MayServe(app.Definition.Labels) && !app.Definition.IPPerTask
	})
}

// withTasks returns copies of the apps with only the wanted tasks, and no app that has none.
func withTasks(apps []*labels.App, wanted func(*labels.App, labels.Task) bool) (kept []*labels.App) {
	for _, app := range apps {
		tasks := slices.DeleteFunc(slices.Clone(app.Tasks), func(t labels.Task) bool { return !wanted(app, t) })
		if len(tasks) > 0 {
			kept = append(kept, &labels.App{Definition: app.Definition, Tasks: tasks})
		}
	}
	return kept
}

// startSaving reads what an earlier run has saved, and has each snapshot saved from now on.
func (f *follower) startSaving(ctx context.Context) {
	file := f.load()
	if f.saved = withTasks(file.Apps, f.isServed); f.Several {
		f.restorer.saved = file
	}
	latest, publish := schedule.NewMailbox[*Snapshot](), f.publish
	f.publish = func(s Snapshot) {
		if !s.Restored || len(s.Apps) > 0 { // or the next run would take nothing for the cluster's word
			latest.Put(func(news **Snapshot) { *news = &s })
		}
		publish(s)
	}
	f.workers.Go(func() { f.keepSaved(ctx, latest) })
}

// keepSaved saves the apps of the latest snapshot from time to time, and once more when ctx ends.
func (o Options) keepSaved(ctx context.Context, latest *schedule.Mailbox[*Snapshot]) {
	s := saver{Options: o}
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-latest.Ready():
		case <-schedule.At(s.againAt):
		}
		gap, start := saveGap, time.Now()
		if s.save(latest.Take()); o.Several {
			gap = min(gap, saveShare*time.Since(start))
		}
		select {
		case <-ctx.Done():
		case <-time.After(gap):
		}
	}
}

// A saver writes the file of one of several clusters again and again, in case a write
// has failed or the file is deleted while no news comes.
type saver struct {
	Options
	text    []byte
	size    int // of the last text
	againAt time.Time
	failure logging.Once[string]
}

// save takes nil if there is no new snapshot.
func (s *saver) save(snapshot *Snapshot) {
	var err error
	if snapshot != nil {
		s.text, err = s.encode(snapshot.Apps, s.size)
		s.size = len(s.text)
	}
	if s.text != nil {
		err = s.Saved.Write(s.text)
	}
	if s.Several {
		s.againAt = time.Now().Add(saveGap)
	} else {
		s.text = nil
	}
	switch {
	case err == nil:
		s.failure.Clear()
	case !s.Several:
		s.Log.Debugf("going on without saving the served apps: %v", err)
	case s.failure.IsNew("failed"): // the error names a new temporary file each time
		s.Log.Warnf("the apps cannot be saved, so a restart while this cluster is down may serve older ones: %v", err)
	}
}
