package runner

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
)

func TestQueueRetriesAFailingKeyWithBackoffAndServesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, lines := test.NewNullLogger()
		env := &Env{Log: log}
		env.metrics = newMetrics(env)
		queue := env.NewQueue()
		queue.Add("bad")
		queue.Add("good")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()

		var gaps []time.Duration
		last, good := time.Now(), 0
		err := queue.Run(ctx, 1, func(_ context.Context, key string) error {
			if key == "good" {
				good++
				return nil
			}
			gaps, last = append(gaps, time.Since(last)), time.Now()
			panic("boom")
		})
		if err != nil || good != 1 {
			t.Errorf("got %v, and the good key %d times", err, good)
		}
		if gaps[1] != firstRetry || gaps[2] != 2*firstRetry || !slices.IsSorted(gaps) || slices.Max(gaps) != lastRetry {
			t.Errorf("got the gaps %v", gaps)
		}
		if line := lines.LastEntry().Message; !strings.HasPrefix(line, "bad: panic: boom") {
			t.Errorf("logged %q", line)
		}
	})
}
