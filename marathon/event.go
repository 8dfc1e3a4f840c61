package marathon

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An Event is a change in Marathon that may affect routing, or a change in our
// connection to it.
type Event struct {
	Kind          EventKind
	AppID, TaskID string
	// Ended is set for a TaskDying whose task has ended, and so has given up its ports.
	Ended bool
	// At is the time of a TaskDying by Marathon's clock, or zero. A task of that id which
	// started later is a relaunch: from Marathon 1.8, an instance keeps its id.
	At time.Time
	// Host is the URL of the host that a Connected stream was asked of.
	Host string
	Err  error
}

// An EventKind says what happened, and so which fields of an Event are set.
type EventKind int

// The kinds of event.
const (
	// Connected starts a stream. Whatever happened before it has been missed.
	Connected EventKind = iota
	// Disconnected ends a stream or a failed attempt at one. Err says why.
	Disconnected
	// TaskDying says that TaskID, a task or instance of AppID, is being killed or has ended.
	TaskDying
	// TaskChanged is any other change in the state or health of a task of AppID.
	TaskChanged
	// AppChanged says that AppID was created or updated.
	AppChanged
	// AppDeleted says that AppID is gone, with all its tasks. Up to Marathon 1.7 it can come
	// late, when an app of that id has been created again.
	AppDeleted
	// GroupChanged says that any apps and pods may have been changed or deleted.
	GroupChanged
	// Changed is any other relevant event, or one that could not be read.
	Changed
)

func (k EventKind) String() string {
	names := [...]string{"Connected", "Disconnected", "TaskDying", "TaskChanged", "AppChanged", "AppDeleted", "GroupChanged", "Changed"}
	if k < 0 || int(k) >= len(names) {
		return "EventKind(" + strconv.Itoa(int(k)) + ")"
	}
	return names[k]
}

// eventKinds holds the types that can change routing. We subscribe to these.
var eventKinds = map[string]EventKind{
	"status_update_event":           TaskChanged,
	"instance_changed_event":        TaskChanged,
	"health_status_changed_event":   TaskChanged,
	"instance_health_changed_event": TaskChanged,
	"api_post_event":                AppChanged,
	"app_terminated_event":          AppDeleted,
	"group_change_success":          GroupChanged,
	"pod_deleted_event":             GroupChanged,
	"pod_created_event":             Changed,
	"pod_updated_event":             Changed,
	"deployment_success":            Changed,
	"deployment_failed":             Changed,
	"deployment_step_success":       Changed,
}

// parseFrame returns the events in one frame of the stream. An unreadable event
// may have mattered, so it becomes Changed.
func parseFrame(frame []byte) []Event {
	name, data := frameFields(frame)
	if _, relevant := eventKinds[name]; name != "" && !relevant {
		return nil
	}
	if len(data) == 0 {
		if name == "" {
			return nil // a heartbeat or a comment
		}
		return []Event{{Kind: Changed}}
	}
	var events []Event
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), lenient)
	for {
		var wire wireEvent
		if err := json.UnmarshalDecode(dec, &wire); errors.Is(err, io.EOF) {
			return events
		} else if err != nil {
			return append(events, Event{Kind: Changed})
		}
		if event, relevant := wire.event(cmp.Or(wire.Type, name)); relevant {
			events = append(events, event)
		}
	}
}

// frameFields returns a frame's event name, if it has one, and its data lines.
func frameFields(frame []byte) (name string, data []byte) {
	for line := range bytes.FieldsFuncSeq(frame, func(r rune) bool { return r == '\r' || r == '\n' }) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case string(field) == "event" && string(value) != "message": // the protocol's word for no name
			name = string(value)
		case string(field) == "data" && len(value) > 0:
			data = append(append(data, value...), '\n')
		case line[0] == '{': // a further object, sent without a field name
			data = append(append(data, line...), '\n')
		}
	}
	return name, data
}

type wireEvent struct {
	Type       string    `json:"eventType"`
	AppID      string    `json:"appId"`
	RunSpecID  string    `json:"runSpecId"`
	TaskID     string    `json:"taskId"`
	InstanceID string    `json:"instanceId"`
	TaskStatus string    `json:"taskStatus"`
	Condition  string    `json:"condition"`
	Timestamp  timestamp `json:"timestamp"`
	Definition struct {
		ID string `json:"id"`
	} `json:"appDefinition"`
}

func (w *wireEvent) event(eventType string) (Event, bool) {
	kind, relevant := eventKinds[eventType]
	if !relevant {
		return Event{Kind: Changed}, eventType == ""
	}
	if kind == GroupChanged || kind == Changed {
		return Event{Kind: kind}, true
	}
	event := Event{Kind: kind, AppID: cmp.Or(w.AppID, w.RunSpecID, w.Definition.ID), TaskID: cmp.Or(w.TaskID, w.InstanceID)}
	state := strings.TrimPrefix(strings.ToUpper(cmp.Or(w.TaskStatus, w.Condition)), "TASK_") // TASK_KILLED or Killed
	if kind == TaskChanged && isDying(state) && !w.finishesContainer() {
		event.Kind, event.Ended, event.At = TaskDying, state != "KILLING", w.Timestamp.time()
	}
	if event.AppID == "" || event.Kind == TaskDying && event.TaskID == "" {
		return Event{Kind: Changed}, true
	}
	return event, true
}

// finishesContainer reports whether one container of a pod has finished, while
// the others may still serve. Only the form of its id distinguishes it from an
// app's task. A wrong guess just leaves the decision to the next fetch.
func (w *wireEvent) finishesContainer() bool {
	return w.TaskStatus == "TASK_FINISHED" && strings.Contains(w.TaskID, ".instance-") && !strings.Contains(w.TaskID, "._app")
}

// isDying is false for a lost or unreachable task, which may still be serving and may come back.
func isDying(state string) bool {
	switch state {
	case "KILLING", "KILLED", "FINISHED", "FAILED", "ERROR", "GONE", "GONE_BY_OPERATOR", "DROPPED", "UNKNOWN":
		return true
	}
	return false
}
