package process

import (
	"testing"
	"time"
)

func TestOnlyAProcessThatNeitherAnswersNorRunsLooksHung(t *testing.T) {
	for name, c := range map[string]struct {
		state    string
		switches uint64 // between two looks
		silent   bool
		hung     bool
	}{
		"idle":                            {state: "S"},
		"reading a large config":          {state: "R", switches: 50, silent: true},
		"waiting for a processor":         {state: "R", silent: true},
		"waiting for a slow disk":         {state: "D", switches: 1, silent: true},
		"serving, with a full socket":     {state: "S", switches: 3, silent: true},
		"hidden from us":                  {silent: true},
		"stopped by a signal, not asked":  {state: "T", hung: true},
		"held by a debugger":              {state: "t", silent: true, hung: true},
		"waiting for what will not come":  {state: "S", silent: true, hung: true},
		"waiting for a disk that is gone": {state: "D", silent: true, hung: true},
	} {
		var p pulse
		for look := range uint64(4) {
			p.record(vitals{parent: 1, state: c.state, switches: look * c.switches}, c.silent, time.Second)
		}
		if hung := p.quiet > 0; hung != c.hung || hung && p.quiet != 3*time.Second {
			t.Errorf("%s: quiet for %s", name, p.quiet)
		}
		if p.record(vitals{parent: 1, state: c.state, switches: 1000}, c.silent, time.Second); p.quiet > 0 {
			t.Errorf("%s: still quiet after it has run", name)
		}
	}
}
