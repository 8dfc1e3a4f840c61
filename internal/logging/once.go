package logging

import "sync"

// mostRemembered bounds a Once whose messages never repeat.
const mostRemembered = 1 << 14

// Once remembers which messages have been logged, so that a failure is logged
// when it starts and not each time that it is seen. The zero value is ready, and
// safe for concurrent use.
type Once[M comparable] struct {
	mu     sync.Mutex
	logged map[M]bool
}

// IsNew reports whether a message has yet to be logged, and remembers it.
func (o *Once[M]) IsNew(message M) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.logged[message] {
		return false
	}
	if o.logged == nil || len(o.logged) >= mostRemembered {
		o.logged = map[M]bool{}
	}
	o.logged[message] = true
	return true
}

// Replace takes all the messages that hold now, and returns those that have yet to
// be logged. It forgets the others, so one that comes back is logged again.
func (o *Once[M]) Replace(messages []M) (unlogged []M) {
	o.mu.Lock()
	defer o.mu.Unlock()
	logged := make(map[M]bool, len(messages))
	for _, message := range messages {
		if !o.logged[message] && !logged[message] {
			unlogged = append(unlogged, message)
		}
		logged[message] = true
	}
	o.logged = logged
	return unlogged
}

// Clear forgets all messages, and reports whether there was any. That is the time
// to log that the failure is over.
func (o *Once[M]) Clear() (hadAny bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	hadAny, o.logged = len(o.logged) > 0, nil
	return hadAny
}

// Len returns how many messages are remembered.
func (o *Once[M]) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.logged)
}
