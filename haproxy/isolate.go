package haproxy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// An Alert is one of HAProxy's reasons to refuse a config.
type Alert struct {
	// Line and Also are the lines that it names, or 0.
	Line, Also int
	Text       string
}

// A Validator returns no alert for a config that HAProxy accepts. An error means
// that it could not tell.
type Validator func(context.Context, *conf.Document) ([]Alert, error)

// A Refusal is an app that HAProxy does not accept.
type Refusal struct {
	App     *App
	Problem problem.Problem
}

// Isolate finds the apps to blame for HAProxy's alerts about the config, so that
// it is valid without them. If a global template is to blame instead, the error
// is a *TemplateError.
func (c *Config) Isolate(ctx context.Context, validate Validator, alerts []Alert) ([]Refusal, error) {
	s := &search{Config: c, ctx: ctx, validate: validate}
	if bare, err := s.try(); err != nil {
		return nil, err
	} else if bare.failed() {
		return nil, bare.templateError(c.renderer, nil)
	}
	rest := s.served()
	for last := (checked{c.Document, alerts}); last.failed(); {
		err := s.refuseSome(last, rest)
		if err != nil {
			return nil, err
		}
		rest = slices.DeleteFunc(rest, s.refused)
		last, err = s.try(rest...)
		if err != nil {
			return nil, err
		}
	}
	return s.refusals, nil
}

type search struct {
	*Config
	ctx      context.Context
	validate Validator
	refusals []Refusal
}

// checked is a document with the validator's alerts.
type checked struct {
	doc    *conf.Document
	alerts []Alert
}

func (c checked) failed() bool { return len(c.alerts) > 0 }

func (s *search) served() []*App {
	return slices.DeleteFunc(slices.Clone(s.admitted), func(app *App) bool { return !app.Served() })
}

func (s *search) refused(app *App) bool {
	return slices.ContainsFunc(s.refusals, func(r Refusal) bool { return r.App == app })
}

// try validates a config that serves only the given apps.
func (s *search) try(served ...*App) (checked, error) { return s.tryWith(s.renderer, served, nil, nil) }

// tryWith is like try, with a given renderer and a substitute in the place of one app.
func (s *search) tryWith(r *Renderer, served []*App, original, substitute *App) (checked, error) {
	in := make(map[*App]bool, len(served))
	for _, app := range served {
		in[app] = true
	}
	apps := make([]*App, len(s.admitted))
	for i, app := range s.admitted {
		switch {
		case app == original:
			apps[i] = substitute
		case in[app]:
			apps[i] = app
		default:
			apps[i] = app.Withheld()
		}
	}
	doc := r.layOut(apps, s.machine).Document
	alerts, err := s.validate(s.ctx, doc)
	return checked{doc, alerts}, err
}

// refuseSome finds at least one of the apps to blame for a failed check.
func (s *search) refuseSome(c checked, apps []*App) error {
	known := len(s.refusals)
	if err := s.blameByLine(c, apps); err != nil || len(s.refusals) > known {
		return err
	}
	if _, err := problem.Bisect(nil, byTrust(apps), s.passes, s.blame); err != nil || len(s.refusals) > known {
		return err
	}
	return errors.New("HAProxy refused a config and then accepted it")
}

// blameByLine refuses each app that owns a line in an alert and also fails by
// itself. HAProxy can name the good one of two lines that clash.
func (s *search) blameByLine(c checked, apps []*App) error {
	suspects := map[string]bool{}
	for _, alert := range c.alerts {
		for _, line := range c.citedLines(alert) {
			suspects[line.App] = true
		}
	}
	for _, app := range apps {
		if !suspects[app.id()] {
			continue
		}
		alone, err := s.try(app)
		if err == nil && alone.failed() {
			err = s.blame(app, nil, alone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// byTrust orders apps so that, of two that clash, the one that has no task,
// supplies config text or has changed last is added back later, and gets the blame.
func byTrust(apps []*App) []*App {
	doubt := func(app *App) int {
		switch {
		case app.awaited:
			return 2
		case app.suppliesText():
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(apps), func(a, b *App) int {
		return cmp.Or(cmp.Compare(doubt(a), doubt(b)), a.configuredAt().Compare(b.configuredAt()))
	})
}

func (s *search) passes(served []*App) (checked, bool, error) {
	c, err := s.try(served...)
	return c, !c.failed(), err
}

// blame refuses an app that fails beside good ones, unless a global template is the cause.
func (s *search) blame(app *App, good []*App, c checked) error {
	switch global, err := s.globalAtFault(app, good); {
	case err != nil:
		return err
	case global:
		return c.templateError(s.renderer, app)
	}
	s.refusals = append(s.refusals, Refusal{app, c.problemOf(app)})
	return nil
}
