package marathon

import (
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func frame(name, data string) string { return "event: " + name + "\r\ndata: " + data + "\r\n\r\n" }

type frameCase struct {
	stream string
	want   []Event
}

func frameCases() map[string]frameCase {
	const deleted = `{"eventType":"app_terminated_event","appId":"/a"}`
	status := func(state string) string {
		return frame("status_update_event", `{"appId":"/a","taskId":"t","taskStatus":"`+state+`"}`)
	}
	instance := func(condition string) string {
		return frame("instance_changed_event", `{"runSpecId":"/a","instanceId":"t","condition":"`+condition+`"}`)
	}
	dying, task := Event{Kind: TaskDying, AppID: "/a", TaskID: "t"}, Event{Kind: TaskChanged, AppID: "/a", TaskID: "t"}
	ended := Event{Kind: TaskDying, AppID: "/a", TaskID: "t", Ended: true}
	gone, group, changed := Event{Kind: AppDeleted, AppID: "/a"}, Event{Kind: GroupChanged}, Event{Kind: Changed}
	return map[string]frameCase{
		"dying":       {status("TASK_KILLING") + status("TASK_FAILED") + instance("Killed"), []Event{dying, ended, ended}},
		"maybe alive": {status("TASK_RUNNING") + status("TASK_LOST") + instance("Unreachable"), []Event{task, task, task}},
		"time of a kill": {
			frame("instance_changed_event", `{"runSpecId":"/a","instanceId":"t","condition":"Killing","timestamp":"2024-01-02T00:00:00.000Z"}`),
			[]Event{{Kind: TaskDying, AppID: "/a", TaskID: "t", At: day(2)}},
		},
		"health":          {frame("health_status_changed_event", `{"appId":"/a","instanceId":"t"}`), []Event{task}},
		"posted app":      {frame("api_post_event", `{"appDefinition":{"id":"/a"}}`), []Event{{Kind: AppChanged, AppID: "/a"}}},
		"groups":          {frame("group_change_success", "{}") + frame("pod_deleted_event", "{}"), []Event{group, group}},
		"deployment":      {frame("deployment_success", `{"id":"d"}`), []Event{changed}},
		"irrelevant":      {frame("deployment_info", "{broken") + `data: {"eventType":"event_stream_attached"}` + "\n\n", nil},
		"heartbeats":      {"\r\n\r\n\r\n: comment\r\n\r\n\r\n" + status("TASK_GONE") + "\r\n", []Event{ended}},
		"no name":         {"data:" + deleted + "\n\n" + frame("message", deleted), []Event{gone, gone}},
		"several objects": {"data: " + deleted + deleted + "\ndata: " + deleted + "\n" + deleted + "\n\n", []Event{gone, gone, gone, gone}},
		"split object":    {"event: app_terminated_event\ndata: {\"appId\":\ndata: \"/a\"}\n\n", []Event{gone}},
		"broken second":   {"data: " + deleted + "{\"a\n\n", []Event{gone, changed}},
		"wrong type":      {frame("app_terminated_event", `{"appId":7}`), []Event{changed}},
		"no app id":       {frame("app_terminated_event", "{}"), []Event{changed}},
		"no task id":      {frame("status_update_event", `{"appId":"/a","taskStatus":"TASK_KILLED"}`), []Event{changed}},
		"no type":         {"data: {}\n\n", []Event{changed}},
		"no data":         {"event: api_post_event\n\n", []Event{changed}},
		"cut short":       {"event: app_terminated_event\r\ndata: {\"appId\":\"/a", []Event{changed}},
	}
}

func TestFramesBecomeEvents(t *testing.T) {
	for name, c := range frameCases() {
		t.Run(name, func(t *testing.T) {
			var got []Event
			err := readEvents(t.Context(), iotest.OneByteReader(strings.NewReader(c.stream)), func(e Event) { got = append(got, e) })
			wantError(t, err, "closed by Marathon")
			wantEqual(t, got, c.want)
		})
	}
}

func TestHugeEventCostsOnlyAResync(t *testing.T) {
	huge := frame("deployment_success", `{"plan":"`+strings.Repeat("x", maxFrame)+`"}`)
	var got []Event
	err := readEvents(t.Context(), strings.NewReader(huge+frame("group_change_success", "{}")), func(e Event) { got = append(got, e) })
	wantError(t, err, "closed by Marathon")
	wantEqual(t, got, []Event{{Kind: Changed}, {Kind: GroupChanged}})
}

// endless repeats a text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestEndlessEventEndsTheStream(t *testing.T) {
	text := strings.Repeat("x", 1<<20)
	for stream, want := range map[endless]string{endless(text): "limit of 256 MiB", endless("\n" + text): "limit of 16 MiB"} {
		wantError(t, readEvents(t.Context(), stream, func(Event) {}), want)
	}
}

func FuzzEventFrames(f *testing.F) {
	for _, c := range frameCases() {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		var last Event
		stream += "\r\n\r\n" + frame("app_terminated_event", `{"appId":"/last"}`)
		_ = readEvents(t.Context(), strings.NewReader(stream), func(e Event) {
			needsApp := slices.Contains([]EventKind{TaskDying, TaskChanged, AppChanged, AppDeleted}, e.Kind)
			if e.Kind == Connected || e.Kind == Disconnected || needsApp != (e.AppID != "") || e.Kind == TaskDying && e.TaskID == "" {
				t.Errorf("got %+v", e)
			}
			last = e
		})
		wantEqual(t, last, Event{Kind: AppDeleted, AppID: "/last"}) // no frame corrupts the next
	})
}

func TestFinishedContainerDoesNotKillItsPod(t *testing.T) {
	for taskID, want := range map[string]EventKind{
		"a.instance-1.setup.1": TaskChanged, "a.instance-1._app.1": TaskDying, "a.1": TaskDying,
	} {
		frame := `data: {"eventType":"status_update_event","appId":"/a","taskStatus":"TASK_FINISHED","taskId":"` + taskID + `"}`
		if got := parseFrame([]byte(frame)); len(got) != 1 || got[0].Kind != want {
			t.Errorf("%s: got %v, want %v", taskID, got, want)
		}
	}
}
