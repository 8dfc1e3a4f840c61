package source

import (
	"errors"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/marathonlb/marathon-lb/internal/source/state"
	"github.com/marathonlb/marathon-lb/marathon"
)

func TestSingleSyncFailsRatherThanDropPods(t *testing.T) {
	outage := errors.New("503")
	for name, c := range map[string]struct {
		pods    error
		serving bool
		want    error
	}{
		"failing while a config serves": {outage, true, outage},
		"failing with nothing to lose":  {outage, false, nil},
		"not offered":                   {marathon.ErrNoPods, true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.podList.err = c.pods
				log, _ := test.NewNullLogger()
				all := state.Options{MayServe: func(map[string]string) bool { return true }}
				_, err := FetchOnce(t.Context(), Options{Marathon: w, Lookup: w.lookup, State: all, Serving: c.serving, Log: log})
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}
