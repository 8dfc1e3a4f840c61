package rig

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// Series of /_mlb/metrics that many tests read.
const (
	Reloads        = `marathon_lb_updates_total{kind="reload"}`
	RuntimeUpdates = `marathon_lb_updates_total{kind="runtime"}`
	Errors         = `marathon_lb_problems{severity="error"}`
	ExcludedApps   = "marathon_lb_excluded_apps"
	StreamUp       = "marathon_lb_event_stream_up"
	LastSync       = "marathon_lb_last_sync_timestamp_seconds"
)

// Failures returns the series that counts failed attempts of one kind, such as "reload".
func Failures(kind string) string { return `marathon_lb_failures_total{kind="` + kind + `"}` }

// Is accepts one value, for AwaitMetric.
func Is(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

// AtLeast accepts a value and all above it, for AwaitMetric.
func AtLeast(want float64) func(float64) bool { return func(got float64) bool { return got >= want } }

// Metric returns one series of /_mlb/metrics, named as it is there, labels included.
func (b *Balancer) Metric(series string) (float64, error) {
	response, err := b.Stats("/_mlb/metrics").Do()
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(response.Body) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("no series %s in an answer with status %d", series, response.Status)
}

func (b *Balancer) mustMetric(series string) float64 {
	b.t.Helper()
	value, err := b.Metric(series)
	Must(b.t, err)
	return value
}

// WantMetric reads a series once, and fails the test unless it has that value.
func (b *Balancer) WantMetric(series string, want float64) {
	b.t.Helper()
	if got := b.mustMetric(series); got != want {
		b.t.Errorf("%s is %v, want %v", series, got, want)
	}
}

// AwaitMetric waits until a series has an acceptable value, and returns it.
func (b *Balancer) AwaitMetric(series string, acceptable func(float64) bool) (value float64) {
	b.t.Helper()
	testbed.Eventually(b.t, func() (err error) {
		if value, err = b.Metric(series); err == nil && !acceptable(value) {
			err = fmt.Errorf("%s is %v", series, value)
		}
		return err
	})
	return value
}

// AwaitIncrease runs an action, and waits until a series is higher than before it.
func (b *Balancer) AwaitIncrease(series string, action func()) {
	b.t.Helper()
	before := b.AwaitMetric(series, AtLeast(0))
	action()
	b.AwaitMetric(series, func(now float64) bool { return now > before })
}
