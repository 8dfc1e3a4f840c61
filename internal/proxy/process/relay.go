package process

import (
	"bufio"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	// At most burst messages of a level reach the log in each window; the rest go to debug.
	burst  = 20
	window = 10 * time.Second

	// mark is a line that we send down HAProxy's pipe, to learn when all before it has been read.
	mark = "\x00\n"
)

var (
	routine = regexp.MustCompile(`^(Proxy \S+ stopped|(Former|Current) worker .* code 0 |Exiting Master|All workers exited|` +
		`Loading failure|Failed to load worker|Reexecuting Master|Reloading HAProxy|Stopping |Pausing |Paused |Resum|Enabling )|` +
		`^Server \S+ .*(maintenance|drain)|^\S*( ?: )?(New server registered|Server deleted)|` +
		`idle-close-on-response' ignored|rule placed after a '(use_backend|redirect)' rule|` + // our own config lines cause these
		`^socketpair: Cannot transfer the fd|^Failed to transfer socket$`) // we sent a command to an old worker just as it exited
	health = regexp.MustCompile(`^((Backup )?Server \S+ is (UP|DOWN)|Health check for |\S+ \S+ has no server available)`)
)

// A relay carries HAProxy's standard error to the log without flooding it, and
// holds back the alerts of a load, which belong in its error.
type relay struct {
	log    logrus.FieldLogger
	path   string
	places *regexp.Regexp
	marked schedule.Signal
	warned logging.Once[string]

	mu      sync.Mutex
	pipe    *os.File // nil while there is no child
	drained chan struct{}
	holding bool
	held    []message
	since   time.Time
	logged  map[logrus.Level]int
}

func newRelay(log logrus.FieldLogger, configPath string) *relay {
	return &relay{log: log, path: configPath, places: placePattern(configPath), marked: schedule.NewSignal()}
}

// open returns the file to give to a child as its standard error.
func (r *relay) open() (*os.File, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer out.Close()
		r.read(bufio.NewReaderSize(out, 64<<10))
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pipe, r.drained = in, drained
	return in, nil
}

// close waits for the remaining output of a child that has exited.
func (r *relay) close() {
	r.mu.Lock()
	pipe, drained := r.pipe, r.drained
	r.pipe = nil
	r.mu.Unlock()
	_ = pipe.Close()
	select {
	case <-drained:
	case <-time.After(askTimeout): // something that left the process group holds the pipe
	}
}

func (r *relay) read(from *bufio.Reader) {
	var batch strings.Builder
	for {
		line, err := from.ReadString('\n')
		line, marked := strings.CutSuffix(line, mark)
		batch.WriteString(line)
		// HAProxy writes the lines of one message together.
		if marked || err != nil || from.Buffered() == 0 || batch.Len() > 1<<20 {
			for _, m := range splitMessages(batch.String()) {
				r.take(m)
			}
			batch.Reset()
		}
		if marked {
			r.marked.Notify()
		}
		if err != nil {
			return
		}
	}
}

func (r *relay) take(m message) {
	const mostHeld = 100
	r.mu.Lock()
	hold := r.holding && m.level == "ALERT" && len(r.held) < mostHeld && !health.MatchString(m.text)
	if hold {
		r.held = append(r.held, m)
	}
	r.mu.Unlock()
	if !hold {
		r.write(m)
	}
}

// hold keeps alerts from the log until release.
func (r *relay) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holding = true
}

// release returns the alerts since hold if the load failed, and else logs them.
func (r *relay) release(failed bool) []Alert {
	if failed {
		r.catchUp()
	}
	r.mu.Lock()
	held := r.held
	r.holding, r.held = false, nil
	r.mu.Unlock()
	if failed {
		return alertsOf(held, r.path)
	}
	for _, m := range held {
		r.write(m)
	}
	return nil
}

// catchUp returns when all that HAProxy has written so far has been read.
func (r *relay) catchUp() {
	r.mu.Lock()
	pipe, drained := r.pipe, r.drained
	r.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-r.marked: // from a wait that gave up
	default:
	}
	go func() { _, _ = pipe.WriteString(mark) }() // it blocks if the log does, and fails if the child is gone
	select {
	case <-r.marked:
	case <-drained:
	case <-time.After(5 * askTimeout):
	}
}

func (r *relay) write(m message) {
	level := r.level(m)
	if level != logrus.DebugLevel {
		switch n := r.count(level); {
		case n == burst+1:
			r.log.WithFields(nil).Log(level, fmt.Sprintf("haproxy: more than %d messages in %s; the rest are at debug level", burst, window))
			fallthrough
		case n > burst:
			level = logrus.DebugLevel
		}
	}
	// Each reload brings a line for every proxy, so skip redacting those that are not logged.
	if entry := r.log.WithFields(nil); entry.Logger.IsLevelEnabled(level) {
		entry.Log(level, "haproxy: "+redact(m.text))
	}
}

// level returns the log level of a message. A warning that comes with each reload
// is a warning only the first time, even if its line number changes.
func (r *relay) level(m message) logrus.Level {
	switch {
	case m.level == "NOTICE" || routine.MatchString(m.text):
		return logrus.DebugLevel
	case health.MatchString(m.text):
		return logrus.InfoLevel
	case m.level == "ALERT":
		return logrus.ErrorLevel
	}
	if !r.warned.IsNew(newAlert(m.text, r.places).Text) {
		return logrus.DebugLevel
	}
	return logrus.WarnLevel
}

// count returns how many messages of the level this window has had, with this one.
func (r *relay) count(level logrus.Level) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > window {
		r.since, r.logged = time.Now(), map[logrus.Level]int{}
	}
	r.logged[level]++
	return r.logged[level]
}
