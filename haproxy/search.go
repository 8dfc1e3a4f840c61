package haproxy

import (
	"cmp"
	"context"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A search looks for the apps at fault in one config.
type search struct {
	*Config
	ctx      context.Context
	validate Validator
	// trusted holds the served apps in the order of trust.
	trusted   []*App
	relations *relations
	// withheld holds each admitted app with nothing served.
	withheld []*App
	// overrides holds the operator's templates that an app uses, once that has been asked.
	overrides map[*App][]string

	refusals []Refusal
	refused  map[*App]bool
	// last is the latest try, which served lastApps.
	last     checked
	lastApps []*App
}

// newSearch relates the config's apps and any others, which it trusts least.
func (c *Config) newSearch(ctx context.Context, validate Validator, others ...*App) *search {
	s := &search{Config: c, ctx: ctx, validate: validate, refused: map[*App]bool{}, overrides: map[*App][]string{}}
	for _, app := range c.admitted {
		s.withheld = append(s.withheld, app.Withheld())
		if app.Served() {
			s.trusted = append(s.trusted, app)
		}
	}
	s.trusted = byTrust(s.trusted)
	s.relations = c.renderer.relate(slices.Concat(s.trusted, others), c.Routes)
	return s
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

// checked is a document with the validator's alerts.
type checked struct {
	doc    *conf.Document
	alerts []Alert
}

func (c checked) failed() bool { return len(c.alerts) > 0 }

// complete adds the apps that some must be checked beside, and drops the refused ones.
func (s *search) complete(apps []*App) []*App { return s.relations.complete(apps, s.refused) }

// try validates a config that serves only the given apps, and those related to them.
func (s *search) try(apps ...*App) (_ checked, err error) {
	if apps = s.complete(apps); s.last.doc == nil || !slices.Equal(apps, s.lastApps) {
		s.lastApps = apps
		s.last, err = s.check(s.renderer, s.serving(apps))
	}
	return s.last, err
}

// tryWith validates just the served apps, with a given renderer and a substitute in the place of one.
func (s *search) tryWith(r *Renderer, served []*App, original, substitute *App) (checked, error) {
	apps := s.serving(served)
	apps[slices.Index(s.admitted, original)] = substitute
	return s.check(r, apps)
}

// serving returns the config's apps, with all but some withheld.
func (s *search) serving(served []*App) []*App {
	in, apps := setOf(served), slices.Clone(s.withheld)
	for i, app := range s.admitted {
		if in[app] {
			apps[i] = app
		}
	}
	return apps
}

func (s *search) check(r *Renderer, apps []*App) (checked, error) {
	doc := r.layOut(apps, s.machine).Document
	alerts, err := s.validate(s.ctx, doc)
	return checked{doc, alerts}, err
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
