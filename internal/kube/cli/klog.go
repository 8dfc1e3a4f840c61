package cli

import (
	"fmt"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

// routeKlog sends client-go's log to ours. klog has no other hook than a global one.
func routeKlog(log logrus.FieldLogger) {
	klog.SetLoggerWithOptions(logr.New(sink{log}), klog.ContextualLogger(true))
}

// A sink passes on what client-go logs by default. Its higher levels stay off even
// for debugging, since they show requests with their tokens and Secrets.
type sink struct{ log logrus.FieldLogger }

func (sink) Init(logr.RuntimeInfo)          {}
func (sink) Enabled(level int) bool         { return level == 0 }
func (s sink) WithName(string) logr.LogSink { return s }

func (s sink) WithValues(pairs ...any) logr.LogSink { return sink{s.with(pairs)} }

func (s sink) Info(_ int, message string, pairs ...any) { s.with(pairs).Info(message) }

func (s sink) Error(err error, message string, pairs ...any) {
	if err != nil {
		message += ": " + err.Error()
	}
	s.with(pairs).Error(message)
}

func (s sink) with(pairs []any) logrus.FieldLogger {
	fields := logrus.Fields{}
	for i := 0; i+1 < len(pairs); i += 2 {
		fields[fmt.Sprint(pairs[i])] = fmt.Sprint(pairs[i+1])
	}
	delete(fields, "reflector") // a line of our source
	return s.log.WithFields(fields)
}
