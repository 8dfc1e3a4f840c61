package marathonsim

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A stream is one subscriber of /v2/events.
type stream struct {
	node, leader *Node    // they differ if an old follower proxies the stream
	types        []string // empty for all
	queue        chan message
	cancel       context.CancelFunc
	frozen       atomic.Bool
}

// A message is one or more frames of one event type, or raw bytes of none.
type message struct {
	eventType string
	frames    []byte
}

func frame(eventType string, fields object) []byte {
	event := object{"eventType": eventType, "timestamp": stamp(time.Now())}
	maps.Copy(event, fields)
	return fmt.Appendf(nil, "event: %s\r\ndata: %s\r\n\r\n", eventType, encode(event))
}

// publish sends an event. Its fields are built only if someone listens.
func (s *Sim) publish(eventType string, fields func() object) {
	if s.muted == 0 && len(s.streams) > 0 {
		s.send(message{eventType, frame(eventType, fields())})
	}
}

func (s *Sim) publishPod(eventType, id string) {
	s.publish(eventType, func() object { return object{"clientIp": "127.0.0.1", "uri": "/v2/pods" + id} })
}

// send drops subscribers whose queue is full. As in Marathon, events take a place
// in the queue even if the subscriber's filter will discard them.
func (s *Sim) send(m message) {
	for st := range s.streams {
		if st.frozen.Load() {
			continue
		}
		select {
		case st.queue <- m:
		default:
			s.disconnect(st)
		}
	}
}

func (s *Sim) disconnect(st *stream) {
	st.cancel()
	delete(s.streams, st)
	s.wake()
}

// disconnectAll closes the streams of one node, or of all if it is nil.
func (s *Sim) disconnectAll(n *Node) {
	for st := range s.streams {
		if n == nil || st.node == n || st.leader == n {
			s.disconnect(st)
		}
	}
}

func (n *Node) serveEvents(w http.ResponseWriter, r *http.Request, leader *Node) {
	s := n.sim
	if r.Method != http.MethodGet || r.Header.Get("Accept") != "text/event-stream" {
		errorPage(w, http.StatusMethodNotAllowed)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	st := &stream{node: n, leader: leader, types: r.URL.Query()["event_type"], queue: make(chan message, s.opts.EventQueue), cancel: cancel}
	address := func() object { return object{"remoteAddress": r.RemoteAddr} }

	s.mu.Lock()
	s.streams[st] = struct{}{}
	s.publish("event_stream_attached", address)
	if s.leader != leader { // it was deposed a moment ago
		s.disconnect(st)
	}
	s.wake()
	s.mu.Unlock()

	st.pump(ctx, w, s.opts.Heartbeat)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect(st)
	s.publish("event_stream_detached", address)
}

func (st *stream) pump(ctx context.Context, w http.ResponseWriter, heartbeat time.Duration) {
	control := http.NewResponseController(w)
	write := func(data []byte) {
		if _, err := w.Write(data); err != nil || control.Flush() != nil {
			st.cancel()
		}
	}
	w.Header().Set("Content-Type", "text/event-stream;charset=utf-8")
	w.Header().Set("Connection", "close")
	w.Header().Set("Transfer-Encoding", "identity") // tells net/http not to chunk
	if st.node == st.leader {                       // a proxy sends the headers only with the first event or heartbeat
		write(nil)
	}
	// A subscriber that has stopped reading blocks a write, which has to be broken off.
	defer context.AfterFunc(ctx, func() { _ = control.SetWriteDeadline(time.Now()) })()

	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case m := <-st.queue:
			if m.eventType == "" || len(st.types) == 0 || slices.Contains(st.types, m.eventType) {
				write(m.frames)
			}
		case <-ticker.C:
			if !st.frozen.Load() {
				write([]byte("\r"))
				write([]byte("\n"))
			}
		}
	}
}

// Emit sends n copies of an event that changes nothing. The burst takes one place
// in a subscriber's queue, so it arrives whole however large n is.
func (s *Sim) Emit(n int, eventType string, fields map[string]any) {
	m := message{eventType, bytes.Repeat(frame(eventType, fields), n)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(m)
}

// EmitHuge sends a well-formed event of more than size bytes.
func (s *Sim) EmitHuge(eventType string, size int) {
	s.Emit(1, eventType, object{"padding": strings.Repeat("x", size)})
}

// EmitRaw writes text to every stream as it is, past any filter.
func (s *Sim) EmitRaw(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(message{frames: []byte(text)})
}

// MuteEvents lets changes happen without events until unmute is called. Heartbeats
// and what is emitted by hand still arrive.
func (s *Sim) MuteEvents() (unmute func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.muted++
	done := false
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !done {
			s.muted--
			done = true
		}
	}
}

// FreezeStreams leaves the open streams open but silent for good, without even a
// heartbeat. Streams opened later work.
func (s *Sim) FreezeStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for st := range s.streams {
		st.frozen.Store(true)
	}
}

// CloseStreams ends the open streams with no final event.
func (s *Sim) CloseStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnectAll(nil)
}

// Streams returns the number of open event streams.
func (s *Sim) Streams() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams)
}

// WaitStreams waits until exactly n event streams are open.
func (s *Sim) WaitStreams(ctx context.Context, n int) error {
	return s.wait(ctx, fmt.Sprintf("%d event streams", n), func() bool { return len(s.streams) == n })
}
