package loop

import (
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// recheckInterval is how often refused apps are checked again. One may lack only
// a file or a name that comes back.
const recheckInterval = time.Minute

// recheck is the search for refused apps that HAProxy accepts by now.
type recheck struct {
	at      time.Time // zero in a single sync
	running bool
	// again is set if another search was asked for during this one, which may have come too early.
	again bool
}

func (o *loopState) startRecheck(ctx context.Context) {
	if o.recheck.running {
		o.recheck.again = true
		return
	}
	build, validate := o.latest, validator(o.Check)
	if build == nil || len(build.Feedback().Refused) == 0 {
		return
	}
	o.recheck.running = true
	o.search(ctx, func() func(context.Context) {
		accepted, err := build.Recheck(ctx, validate)
		return func(ctx context.Context) {
			if err != nil {
				o.Log.Debugf("refused apps could not be checked again: %v", err)
			} else if len(accepted) > 0 {
				o.feedback = o.feedback.Accepting(accepted)
				o.build(apply.Trigger{})
			}
			again := o.recheck.again
			if o.recheck.running, o.recheck.again = false, false; again {
				o.startRecheck(ctx)
			}
		}
	})
}
