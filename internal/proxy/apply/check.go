package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// check returns errStaleBuild if it has learned something that the next build must know.
func (a *Applier) check(ctx context.Context, w *Want) error {
	if a.Binary == nil {
		return nil
	}
	if a.probePorts(ctx, w.Build) {
		return errStaleBuild
	}
	alerts, err := a.validate(ctx, w.document())
	if err == nil && len(alerts) > 0 {
		err = a.isolate(ctx, w, alerts)
	}
	switch {
	case err == nil:
		a.Board.Recovered(status.Validate, "the config is valid again")
		return nil
	case errors.Is(err, errStaleBuild), errors.Is(err, errInvalid):
		return err
	case ctx.Err() == nil:
		a.Board.Trouble(status.Validate, fmt.Sprintf("the config could not be checked, so no app is blamed: %v", err))
	}
	return errUnchecked
}

func (a *Applier) validate(ctx context.Context, doc *conf.Document) ([]haproxy.Alert, error) {
	return Validator(func(ctx context.Context, set files.Set) error { return a.Binary.Check(ctx, a.Store.Dir(), set) })(ctx, doc)
}

// Validator turns a check of files, which fails with a *process.Refusal, into one of documents.
func Validator(check func(context.Context, files.Set) error) haproxy.Validator {
	return func(ctx context.Context, doc *conf.Document) ([]haproxy.Alert, error) {
		err := check(ctx, filesOf(doc))
		refusal, refused := errors.AsType[*process.Refusal](err)
		if !refused {
			return nil, err
		}
		alerts := make([]haproxy.Alert, len(refusal.Alerts))
		for i, alert := range refusal.Alerts {
			alerts[i] = haproxy.Alert(alert)
		}
		return alerts, nil
	}
}

// isolate finds who is to blame for a config that HAProxy refuses.
func (a *Applier) isolate(ctx context.Context, w *Want, alerts []haproxy.Alert) error {
	kept := ""
	if path, err := a.Store.KeepRefused(filesOf(w.document())); err == nil {
		kept = "; the refused config is in " + path
	}
	cause := "HAProxy refuses the config, and --skip-config-cleanup keeps us from dropping the app at fault: " + alerts[0].Text
	if !a.RefuseWhole {
		refusals, err := w.Build.Isolate(ctx, a.validate, alerts)
		if err == nil {
			a.learn(func(f *pipeline.Findings) *pipeline.Findings { return f.Refusing(refusals) })
			return errStaleBuild
		}
		if _, global := errors.AsType[*haproxy.TemplateError](err); !global {
			return err
		}
		cause = err.Error()
	}
	a.invalid = w
	a.Board.Trouble(status.Validate, cause+"; the running config stays"+kept)
	return errInvalid
}
