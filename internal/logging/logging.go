// Package logging builds the program's logger. It takes the level names and
// format patterns of Python's logging module, keeps secrets and forged lines
// out of the log, and never makes a caller wait for a slow destination.
package logging

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	// DefaultLevel is the level for an empty Options.Level.
	DefaultLevel = "INFO"
	// DefaultFormat is the pattern for an empty Options.Format.
	DefaultFormat = "%(asctime)-15s %(name)s: %(message)s"
	// DefaultSyslogSocket is where syslog listens on most machines. Containers
	// seldom have it, so its absence is not worth a warning.
	DefaultSyslogSocket = "/dev/log"

	flushWait = 2 * time.Second
)

// Options say what to log, and where.
type Options struct {
	Level        string    // one of Python's level names, in any case
	Format       string    // a Python format pattern, or "json"
	SyslogSocket string    // empty or /dev/null: no syslog
	Out          io.Writer // nil: standard error
	Secrets      []string  // texts that must reach no log
}

// Validate returns the error that New would return, and opens nothing.
func (o Options) Validate() error {
	_, _, err := o.parse()
	return err
}

func (o Options) parse() (logrus.Level, logrus.Formatter, error) {
	level, err := parseLevel(cmp.Or(o.Level, DefaultLevel))
	if err != nil {
		return 0, nil, err
	}
	format, err := newFormatter(cmp.Or(o.Format, DefaultFormat), o.Secrets)
	return level, format, err
}

// New returns a logger, and a function to call before the program exits, which
// gives queued lines a moment to be written.
func New(o Options) (log *logrus.Logger, flush func(), err error) {
	level, format, err := o.parse()
	if err != nil {
		return nil, nil, err
	}
	if o.Out == nil {
		o.Out = os.Stderr
	}
	out := &queue{format: format, deliver: func(l line) error {
		_, err := io.WriteString(o.Out, l.text+"\n")
		return err
	}}
	queues := []*queue{out}

	log = logrus.New()
	log.SetLevel(level)
	log.SetFormatter(format)
	log.SetOutput(out)
	if o.SyslogSocket != "" && o.SyslogSocket != os.DevNull {
		daemon := &syslog{path: o.SyslogSocket}
		connectErr := daemon.connect()
		hook := &queue{format: format, deliver: daemon.send}
		log.AddHook(hook)
		queues = append(queues, hook)
		if connectErr != nil && o.SyslogSocket != DefaultSyslogSocket {
			log.Warnf("syslog gets no lines until its socket appears: %v", connectErr)
		}
	}
	return log, func() { flushAll(queues) }, nil
}

func flushAll(queues []*queue) {
	ctx, cancel := context.WithTimeout(context.Background(), flushWait)
	defer cancel()
	for _, q := range queues {
		q.wait(ctx)
	}
}

func parseLevel(name string) (logrus.Level, error) {
	switch strings.ToUpper(strings.TrimSpace(name)) {
	case "NOTSET", "DEBUG":
		return logrus.DebugLevel, nil
	case "INFO":
		return logrus.InfoLevel, nil
	case "WARN", "WARNING":
		return logrus.WarnLevel, nil
	case "ERROR":
		return logrus.ErrorLevel, nil
	case "CRITICAL", "FATAL":
		return logrus.FatalLevel, nil
	}
	return 0, errors.New("want the log level DEBUG, INFO, WARNING, ERROR or CRITICAL")
}

// severity is a level as Python and syslog know it.
type severity struct {
	name   string
	python int
	syslog int
}

func severityOf(level logrus.Level) severity {
	switch level {
	case logrus.PanicLevel, logrus.FatalLevel:
		return severity{"CRITICAL", 50, 2}
	case logrus.ErrorLevel:
		return severity{"ERROR", 40, 3}
	case logrus.WarnLevel:
		return severity{"WARNING", 30, 4}
	case logrus.InfoLevel:
		return severity{"INFO", 20, 6}
	default:
		return severity{"DEBUG", 10, 7}
	}
}
