package marathonsim

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestStreamHasMarathonsFraming(t *testing.T) {
	sim := start(t, Options{Heartbeat: time.Millisecond})
	for _, accept := range []string{"*/*", "text/event-stream, text/html"} {
		expect(t, 405, "GET", sim.URL()+"/v2/events", "", "Accept", accept)
	}
	events, text := subscribe(t, sim), ""
	for !strings.HasSuffix(text, "}\r\n\r\n\r\n") {
		line, err := events.ReadString('\n')
		must(t, err)
		text += line
	}
	want := `^(\r\n)*event: event_stream_attached\r\ndata: \{"eventType":"event_stream_attached",.*"timestamp":"[-0-9]{10}T[:.0-9]{12}Z"\}\r\n\r\n\r\n$`
	if !regexp.MustCompile(want).MatchString(text) {
		t.Errorf("stream = %q, want a frame and a heartbeat", text)
	}
}

func TestBurstsHugeAndRawEventsArriveWhole(t *testing.T) {
	sim := start(t, Options{})
	events := subscribe(t, sim, "wanted")
	sim.Emit(1, "unwanted", nil)
	sim.Emit(2000, "wanted", map[string]any{"appId": "/a"})
	sim.EmitHuge("wanted", 1<<20)
	sim.EmitRaw("data: {\"raw\":true}\n")
	for range 2000 {
		events.sees("appId", "/a")
	}
	same(t, "size", len(events.next().text("padding")), `1048576`)
	events.sees("raw", "true")
}

func TestSubscriberThatStopsReadingIsDropped(t *testing.T) {
	sim := start(t, Options{EventQueue: 4})
	subscribe(t, sim)
	megabyte := strings.Repeat("x", 1<<20)
	for range 200 {
		sim.EmitRaw(megabyte)
	}
	same(t, "streams", sim.Streams(), `0`)
}

func TestMutedChangesSendNoEvents(t *testing.T) {
	sim := start(t, Options{})
	events := subscribe(t, sim, "api_post_event")
	unmute := sim.MuteEvents()
	must(t, sim.Deploy(App{ID: "/quiet"}))
	unmute()
	must(t, sim.Deploy(App{ID: "/loud"}))
	events.sees("uri", "/v2/apps/loud")
}

func TestFrozenStreamStaysOpenAndSilent(t *testing.T) {
	sim := start(t, Options{Heartbeat: time.Hour})
	frozen := subscribe(t, sim, "news")
	sim.FreezeStreams()
	fresh := subscribe(t, sim, "news")
	sim.Emit(1, "news", nil)
	fresh.sees("eventType", "news")
	must(t, sim.WaitStreams(testContext(t), 2))
	sim.CloseStreams()
	if rest, err := io.ReadAll(frozen); err != nil || len(rest) > 0 {
		t.Errorf("the frozen stream gave %q, %v", rest, err)
	}
}
