package haproxy

import (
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
	// Follows is a refused app whose sections this one may need, or nil. Beside
	// another version of that app, it may be valid.
	Follows *App
}

// Isolate finds the apps to blame for HAProxy's alerts about the config, so that
// it is valid without them. If a global template is to blame instead, the error
// is a *TemplateError.
//
// It looks for them in small configs, and validates the whole only a few times.
func (c *Config) Isolate(ctx context.Context, validate Validator, alerts []Alert) ([]Refusal, error) {
	s := c.newSearch(ctx, validate)
	if bare, err := s.try(); err != nil {
		return nil, err
	} else if bare.failed() {
		return nil, bare.templateError(c.renderer, nil)
	}
	if err := s.clear(s.complete(s.trusted), checked{c.Document, alerts}); err != nil {
		return nil, err
	}
	return s.refusals, nil
}

// clear refuses apps until the rest of them pass. c is their check.
func (s *search) clear(apps []*App, c checked) (err error) {
	for round := 0; c.failed(); round++ {
		if err := s.refuseSome(apps, c, round); err != nil {
			return err
		}
		apps = s.complete(apps)
		if c, err = s.try(apps...); err != nil {
			return err
		}
	}
	return nil
}

// refuseSome finds at least one of the apps to blame for a failed check. It clears
// smaller groups, the cheapest first. HAProxy names some faults only one at a time, so
// each further round goes on to dearer groups, whatever the cheaper ones have found.
func (s *search) refuseSome(apps []*App, c checked, round int) error {
	known := len(s.refusals)
	for step, groups := range [][][]*App{s.namedIn(c, apps), batches(apps), {withOwnText(apps)}} {
		for _, group := range groups {
			if err := s.clearGroup(group, len(apps)); err != nil {
				return err
			}
		}
		if len(s.refusals) > known && step >= round {
			break
		}
	}
	if len(s.refusals) > known {
		return nil
	}
	if _, err := problem.Bisect(nil, apps, s.passes, s.blame); err != nil || len(s.refusals) > known {
		return err
	}
	return errors.New("HAProxy refused a config and then accepted it")
}

// clearGroup does nothing unless the group is smaller than the one that it is part of.
func (s *search) clearGroup(group []*App, outOf int) error {
	if group = s.complete(group); len(group) == 0 || len(group) >= outOf {
		return nil
	}
	c, err := s.try(group...)
	switch {
	case err != nil:
		return err
	case c.failed() && len(group) == 1:
		return s.refuse(group[0], group, c)
	}
	return s.clear(group, c)
}

// batchSize is about where HAProxy takes as long to read the apps as to start.
const batchSize = 64

func batches(apps []*App) [][]*App { return slices.Collect(slices.Chunk(apps, batchSize)) }

// withOwnText returns the apps that can clash in ways that no name gives away.
func withOwnText(apps []*App) []*App {
	return slices.DeleteFunc(slices.Clone(apps), func(app *App) bool { return !app.suppliesText() })
}

// namedIn returns the apps that each alert names, by a line or a section. They are only
// suspects, since HAProxy can name the good one of two that clash.
func (s *search) namedIn(c checked, apps []*App) (groups [][]*App) {
	for _, alert := range c.alerts[:min(len(c.alerts), batchSize)] { // the batches find the rest
		ids, words := map[string]bool{}, setOf(namesIn(alert.Text))
		for _, line := range c.citedLines(alert) {
			ids[line.App] = true
		}
		group := slices.DeleteFunc(slices.Clone(apps), func(app *App) bool {
			return !ids[app.id()] && !slices.ContainsFunc(app.parts, func(p part) bool { return words[p.name] })
		})
		if !slices.ContainsFunc(groups, func(other []*App) bool { return slices.Equal(other, group) }) {
			groups = append(groups, group)
		}
	}
	return groups
}

func (s *search) passes(served []*App) (checked, bool, error) {
	c, err := s.try(served...)
	return c, !c.failed(), err
}

// blame refuses an app that fails beside good ones. If related apps came in with it, one of
// those may be at fault instead, and the app is left to the next round.
func (s *search) blame(app *App, good []*App, c checked) error {
	served, isGood, known := s.complete(append(slices.Clip(good), app)), setOf(good), len(s.refusals)
	var suspects []*App
	for _, other := range served {
		if isGood[other] {
			continue
		}
		if group := s.complete([]*App{other}); slices.Contains(group, app) {
			suspects = append(suspects, other) // it cannot be checked without the app
		} else if err := s.clearGroup(group, len(served)); err != nil || len(s.refusals) > known {
			return err
		}
	}
	if named := slices.Concat(s.namedIn(c, suspects)...); len(named) > 0 {
		suspects = named
	}
	if len(suspects) == 0 { // the app is refused already
		return nil
	}
	return s.refuse(slices.MaxFunc(suspects, s.relations.compareTrust), served, c)
}

// refuse refuses one of the served apps, unless a global template is the cause.
func (s *search) refuse(app *App, served []*App, c checked) error {
	switch global, err := s.globalAtFault(app, served); {
	case err != nil:
		return err
	case global:
		return c.templateError(s.renderer, app)
	}
	refusal := Refusal{App: app, Problem: c.problemOf(app)}
	for _, other := range s.relations.beside(app, nil) {
		if s.refused[other] {
			refusal.Follows = other
		}
	}
	s.refusals, s.refused[app] = append(s.refusals, refusal), true
	return nil
}
