package services

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// An event is one of Marathon's.
type event struct {
	Type       string    `json:"eventType"`
	Timestamp  time.Time `json:"timestamp"`
	AppID      string    `json:"appId,omitempty"`
	TaskID     string    `json:"taskId,omitempty"`
	TaskStatus state     `json:"taskStatus,omitempty"`
	Definition appID     `json:"appDefinition,omitzero"`
}

type appID struct {
	ID string `json:"id"`
}

func (e event) frame(now time.Time) []byte {
	e.Timestamp = now.UTC()
	data, _ := json.Marshal(e) // text and the present time cannot fail
	return fmt.Appendf(nil, "event: %s\r\ndata: %s\r\n\r\n", e.Type, data)
}

// eventsBetween tells what has happened to an app. Either side is nil if there is no such app.
func eventsBetween(before, after *app) []event {
	switch {
	case before == nil && after == nil:
		return nil
	case after == nil:
		return []event{{Type: "app_terminated_event", AppID: before.ID}}
	}
	posted := event{Type: "api_post_event", Definition: appID{after.ID}}
	switch {
	case before == nil:
		return []event{posted}
	case !before.Version.Equal(after.Version):
		return append([]event{posted}, taskEvents(before, after)...)
	}
	return taskEvents(before, after)
}

// taskEvents puts the kills last. The balancer then knows to look for a successor before it
// takes out an app's last task.
func taskEvents(before, after *app) []event {
	var changes, kills []event
	update := func(id string, s state) event {
		return event{Type: "status_update_event", AppID: after.ID, TaskID: id, TaskStatus: s}
	}
	was := make(map[string]task, len(before.Tasks))
	for _, t := range before.Tasks {
		was[t.ID] = t
	}
	for _, t := range after.Tasks {
		switch old := was[t.ID]; {
		case reflect.DeepEqual(old, t):
		// A pod that turns unready is not being killed. But only a kill takes a task out without
		// a fetch, and explains to the guard against mass removals why an app has lost its tasks.
		case t.State == killing, old.State == running && t.State != running:
			kills = append(kills, update(t.ID, killing))
		default:
			changes = append(changes, update(t.ID, t.State))
		}
		delete(was, t.ID)
	}
	for _, t := range before.Tasks {
		if _, gone := was[t.ID]; gone {
			kills = append(kills, update(t.ID, killed))
		}
	}
	return append(changes, kills...)
}
