package cli

import (
	"flag"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"
	"k8s.io/klog/v2"
)

// klogFlags are accepted and ignored, so that kube2vulcand's command lines work.
// It took their names with dashes as well as with underscores.
func klogFlags() (flags []cli.Flag) {
	var set flag.FlagSet
	klog.InitFlags(&set)
	set.Duration("log_flush_frequency", 0, "")
	set.VisitAll(func(f *flag.Flag) {
		var aliases []string
		if strings.Contains(f.Name, "_") {
			aliases = []string{strings.ReplaceAll(f.Name, "_", "-")}
		}
		if value, ok := f.Value.(interface{ IsBoolFlag() bool }); ok && value.IsBoolFlag() {
			flags = append(flags, &cli.BoolFlag{Name: f.Name, Aliases: aliases, Hidden: true})
		} else {
			flags = append(flags, &cli.StringFlag{Name: f.Name, Aliases: aliases, Hidden: true})
		}
	})
	return flags
}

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
