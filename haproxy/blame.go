package haproxy

import (
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// globalAtFault reports whether the operator's templates, and not the app's labels,
// keep the app from passing. The shared heads are tried on their own, because labels
// may rely on what those declare.
func (s *search) globalAtFault(app *App, served []*App) (bool, error) {
	if app.awaited { // the templates may only need a server
		return false, nil
	}
	for _, heads := range []bool{false, true} {
		if global, err := s.atFault(s.overridesUsedBy(app, heads), app, served); global || err != nil {
			return global, err
		}
	}
	return false, nil
}

// atFault reports whether an app passes with our defaults in the place of some global
// templates, and nothing shows that those work. If they do, the app's labels are to
// blame, or any app could stop all updates.
func (s *search) atFault(suspects []string, app *App, served []*App) (bool, error) {
	if len(suspects) == 0 {
		return false, nil
	}
	stock, err := s.renderer.withStock(suspects)
	if err != nil {
		return false, err
	}
	if t, err := s.tryWith(stock, served, app, stock.App(app.services, nil)); err != nil || t.failed() {
		return false, err
	}
	// A plain vhost can move into the map, and would then prove nothing about its rule.
	if plain := s.renderer.App(withPlainValues(app.services), nil); app.suppliesText() || s.usesAll(plain, suspects) {
		if t, err := s.tryWith(s.renderer, served, app, plain); err != nil || !t.failed() {
			return false, err
		}
	}
	works, err := s.workForAnother(suspects, app)
	return !works, err
}

// workForAnother reports whether one of the most trusted apps passes with these global templates.
func (s *search) workForAnother(used []string, app *App) (bool, error) {
	const mostTries = 3
	tries := 0
	for _, other := range s.trusted {
		if other == app || other.awaited || s.refused[other] || !s.usesAll(other, used) {
			continue
		}
		if t, err := s.try(other); err != nil || !t.failed() {
			return err == nil, err
		}
		if tries++; tries == mostTries {
			break
		}
	}
	return false, nil
}

func (s *search) usesAll(app *App, names []string) bool {
	used, known := s.overrides[app]
	if !known {
		used = s.overridesUsedBy(app, true)
		s.overrides[app] = used
	}
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(used, name) })
}

// overridesUsedBy names the operator's templates that an app brings into the config.
// With heads, it adds the shared heads that the app's lines come under.
func (s *search) overridesUsedBy(app *App, heads bool) []string {
	var used []string
	recorder := *s.renderer
	recorder.global = func(name string) *templates.Template {
		template := s.renderer.global(name)
		if template.Overridden() && !isSharedHead(name) {
			used = append(used, name)
		}
		return template
	}
	doc := recorder.layOut([]*App{recorder.renderApp(app.services, nil)}, s.machine).Document
	for _, h := range s.renderer.options.sharedHeads() {
		hasRules := func(f conf.Fragment) bool { return f.Template != h.name && f.Text != "" }
		if heads && (h.name == "HEAD" && s.renderer.hasCustomHead() ||
			h.name != "HEAD" && s.renderer.global(h.name).Overridden() && slices.ContainsFunc(fragmentsOf(h.sectionsIn(doc)), hasRules)) {
			used = append(used, h.name)
		}
	}
	return distinct(used)
}

// isSharedHead reports whether a template is in the config even without apps.
func isSharedHead(name string) bool {
	switch name {
	case "HEAD", "HTTP_FRONTEND_HEAD", appIDHead, httpsHead, "HTTPS_GROUPED_FRONTEND_HEAD":
		return true
	}
	return false
}

// withStock returns a renderer that keeps only the operator's shared heads, other than the given ones.
func (r *Renderer) withStock(heads []string) (_ *Renderer, err error) {
	stock := *r
	stock.global = func(name string) *templates.Template {
		if isSharedHead(name) && !slices.Contains(heads, name) {
			return r.global(name)
		}
		return r.stock(name)
	}
	if slices.Contains(heads, "HEAD") {
		stock.head, err = stock.newHead()
	}
	return &stock, err
}

// rendersWithPlainValues reports whether the global templates can be rendered for services like these.
func (r *Renderer) rendersWithPlainValues(services []labels.MarathonService) bool {
	unmapped := *r
	unmapped.options.Maps = false // so that every rule is rendered
	return unmapped.renderApp(withPlainValues(services), nil).fault == nil
}

// withPlainValues returns services that use the same features, with no
// templates of their own and no value that could break a template.
func withPlainValues(services []labels.MarathonService) []labels.MarathonService {
	services = slices.Clone(services)
	for i := range services {
		s := &services[i]
		s.Templates, s.BindOptions, s.OtherChecks, s.Balance = nil, nil, nil, []string{"roundrobin"}
		s.Transport.CAFile = ""
		s.VHosts = make([]string, len(s.VHosts))
		for n := range s.VHosts {
			s.VHosts[n] = fmt.Sprintf("host%d.invalid", n)
		}
		if len(s.Path) > 0 {
			s.Path = []string{"/path"}
		}
		if s.Auth != nil {
			s.Auth = &labels.Auth{Realm: "realm", User: "user", Hash: s.Auth.Hash}
		}
		paths := []*string{&s.ProxyPassPath, &s.RevProxyPath, &s.RedirPath}
		if s.Check != nil {
			s.Check = new(*s.Check)
			paths = append(paths, &s.Check.Path)
		}
		for _, p := range paths {
			if *p != "" {
				*p = "/path"
			}
		}
	}
	return services
}

func (a *App) suppliesText() bool {
	return slices.ContainsFunc(a.services, func(s labels.MarathonService) bool { return len(s.Templates) > 0 })
}
