package haproxy

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

func TestTemplateThatIsSlowToFailIsRenderedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow slowTemplate
		for template, c := range map[string]struct {
			takes time.Duration
			err   error
			want  int
		}{
			"slow and bad":  {slowRender, errors.New("no"), 1},
			"quick and bad": {0, errors.New("no"), 3},
			"slow and good": {slowRender, nil, 3},
		} {
			calls := 0
			for range 3 {
				if _, err := slow.guard(template, func() (*conf.Document, error) {
					calls++
					time.Sleep(c.takes)
					return nil, c.err
				}); !errors.Is(err, c.err) {
					t.Errorf("%s: got %v", template, err)
				}
			}
			if calls != c.want {
				t.Errorf("%s: rendered %d times, want %d", template, calls, c.want)
			}
		}
	})
}
