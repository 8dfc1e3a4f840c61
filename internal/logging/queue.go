package logging

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// queueBytes holds a line about every app of a large cluster at once.
const queueBytes = 4 << 20

// A line is a formatted entry, without its line break.
type line struct {
	level logrus.Level
	text  string
}

// A queue keeps callers from waiting for one destination. When it is full it drops
// lines, and tells the destination how many at the place where they are missing.
// It serves logrus as the output, or as a hook if the destination needs the level.
type queue struct {
	format  logrus.Formatter
	deliver func(line) error

	mu      sync.Mutex
	waiting []queued
	bytes   int
	dropped int           // since the last line that was queued
	idle    chan struct{} // closed when drain ends; nil while it is not running

	unreported int // lost lines that the destination has not been told of; drain owns it
}

type queued struct {
	line
	droppedBefore int
}

func (q *queue) Write(text []byte) (int, error) {
	q.add(line{text: strings.TrimSuffix(string(text), "\n")})
	return len(text), nil
}

func (q *queue) Levels() []logrus.Level { return logrus.AllLevels }

func (q *queue) Fire(entry *logrus.Entry) error {
	l, err := q.lineOf(entry)
	q.add(l)
	return err
}

func (q *queue) lineOf(entry *logrus.Entry) (line, error) {
	text, err := q.format.Format(entry)
	return line{entry.Level, strings.TrimSuffix(string(text), "\n")}, err
}

func (q *queue) add(l line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= queueBytes {
		q.dropped++
		return
	}
	q.waiting = append(q.waiting, queued{l, q.dropped})
	q.bytes += len(l.text) + 1
	q.dropped = 0
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.drain()
	}
}

// drain runs only while there is work, so a logger needs no closing.
func (q *queue) drain() {
	for {
		next, ok := q.take()
		if !ok {
			return
		}
		q.unreported += next.droppedBefore
		if q.unreported > 0 && q.reportDrops() == nil {
			q.unreported = 0
		}
		if next.text != "" && q.deliver(next.line) != nil {
			q.unreported++
		}
	}
}

// take returns the next line, or an empty one that carries only a count of drops.
func (q *queue) take() (next queued, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.waiting) > 0:
		next, q.waiting = q.waiting[0], q.waiting[1:]
		q.bytes -= len(next.text) + 1
	case q.dropped > 0:
		next.droppedBefore, q.dropped = q.dropped, 0
	default:
		close(q.idle)
		q.idle, q.waiting = nil, nil
		return queued{}, false
	}
	return next, true
}

func (q *queue) reportDrops() error {
	l, err := q.lineOf(&logrus.Entry{
		Time:    time.Now(),
		Level:   logrus.WarnLevel,
		Message: fmt.Sprintf("%d log lines were dropped because this log did not take them", q.unreported),
	})
	if err != nil {
		return err
	}
	return q.deliver(l)
}

// wait returns when the queue is empty or the context ends.
func (q *queue) wait(ctx context.Context) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-ctx.Done():
	}
}
