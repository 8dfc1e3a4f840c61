package status

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A problemList is replaced whole, as by each build.
type problemList struct {
	now    []problem.Problem
	logged logging.Once[problem.Problem]
}

// replace logs the problems that are new, and the apps that no longer have an error.
func (l *problemList) replace(problems []problem.Problem, log logrus.FieldLogger) {
	if slices.Equal(l.now, problems) {
		return
	}
	for _, p := range l.logged.Replace(problems) {
		if p.Severity == problem.Error {
			log.Error(p.String())
		} else {
			log.Warn(p.String())
		}
	}
	failing := failingApps(problems)
	for _, app := range failingApps(l.now) {
		if _, still := slices.BinarySearch(failing, app); !still {
			log.Infof("%s: its error is gone", app)
		}
	}
	l.now = problems
}

func failingApps(problems []problem.Problem) (apps []string) {
	for _, p := range problems {
		if p.Severity == problem.Error && p.App != "" {
			apps = append(apps, p.App)
		}
	}
	slices.Sort(apps)
	return slices.Compact(apps)
}

// TopicState is the failure of a state folder that has been deleted, whole or in part.
const TopicState problem.Topic = "state"

// failures are the errors that no app is at fault for, by topic.
type failures struct {
	log     logrus.FieldLogger
	counter *prometheus.CounterVec

	mu      sync.Mutex
	byTopic map[problem.Topic]*failure
}

type failure struct {
	latest string
	logged logging.Once[string]
}

func newFailures(log logrus.FieldLogger, counter *prometheus.CounterVec) *failures {
	return &failures{log: log, counter: counter, byTopic: map[problem.Topic]*failure{}}
}

// localPort finds our end of a connection in an error, which differs on each attempt.
var localPort = regexp.MustCompile(`\S+:\d+->`)

// SetError counts a failure, and shows it as a problem until ClearError. While it
// lasts, each different message is logged once.
func (f *failures) SetError(topic problem.Topic, message string) {
	f.counter.WithLabelValues(string(topic)).Inc()
	message = localPort.ReplaceAllString(message, "")
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byTopic[topic] == nil {
		f.byTopic[topic] = &failure{}
	}
	f.byTopic[topic].latest = message
	if f.byTopic[topic].logged.IsNew(message) {
		f.log.Error(message)
	}
}

// ClearError ends a topic's failure, and logs the message if there was one.
func (f *failures) ClearError(topic problem.Topic, message string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byTopic[topic] != nil {
		delete(f.byTopic, topic)
		f.log.Info(message)
	}
}

func (f *failures) problems() (problems []problem.Problem) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, failure := range f.byTopic {
		problems = append(problems, problem.Fail("", "", failure.latest))
	}
	return problems
}

const topicTemplates problem.Topic = "templates"

// SetTemplateError says why new templates were not taken, or nil if they were.
func (f *failures) SetTemplateError(err error) {
	if err == nil {
		f.ClearError(topicTemplates, "the templates are valid again")
		return
	}
	f.SetError(topicTemplates, fmt.Sprintf("the old templates stay until the next SIGHUP: %v", err))
}
