package haproxy

import (
	"fmt"
	"slices"

	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// globalAtFault reports whether an app passes with our default templates, and
// nothing shows that the global ones work. If they do, the app's labels are to
// blame, or any app could stop all updates.
func (s *search) globalAtFault(app *App, good []*App) (bool, error) {
	used := s.overridesUsedBy(app)
	if len(used) == 0 || app.awaited { // the templates may only need a server
		return false, nil
	}
	stock := s.renderer.withStockTemplates()
	if t, err := s.tryWith(stock, good, app, stock.App(app.services, nil)); err != nil || t.failed() {
		return false, err
	}
	// A plain vhost can move into the map, and would then prove nothing about its rule.
	if plain := s.renderer.App(withPlainValues(app.services), nil); app.suppliesText() || s.usesAll(plain, used) {
		if t, err := s.tryWith(s.renderer, good, app, plain); err != nil || !t.failed() {
			return false, err
		}
	}
	works, err := s.workForAnother(used, app)
	return !works, err
}

// workForAnother reports whether one of the most trusted apps passes with these global templates.
func (s *search) workForAnother(used []string, app *App) (bool, error) {
	const mostTries = 3
	tries := 0
	for _, other := range byTrust(s.served()) {
		if other == app || other.awaited || s.refused(other) || !s.usesAll(other, used) {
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
	used := s.overridesUsedBy(app)
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(used, name) })
}

// overridesUsedBy names the operator's templates that an app brings into the config.
func (s *search) overridesUsedBy(app *App) []string {
	var used []string
	recorder := *s.renderer
	recorder.global = func(name string) *templates.Template {
		template := s.renderer.global(name)
		if template.Overridden() && !isSharedHead(name) {
			used = append(used, name)
		}
		return template
	}
	recorder.layOut([]*App{recorder.renderApp(app.services, nil)}, s.machine)
	return distinct(used)
}

// isSharedHead reports whether a template is in the config even without apps.
func isSharedHead(name string) bool {
	switch name {
	case "HTTP_FRONTEND_HEAD", "HTTP_FRONTEND_APPID_HEAD", "HTTPS_FRONTEND_HEAD", "HTTPS_GROUPED_FRONTEND_HEAD":
		return true
	}
	return false
}

// withStockTemplates returns a renderer that keeps only the operator's heads.
func (r *Renderer) withStockTemplates() *Renderer {
	stock := *r
	stock.global = func(name string) *templates.Template {
		if isSharedHead(name) {
			return r.global(name)
		}
		return r.stock(name)
	}
	return &stock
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
		s.Templates, s.BindOptions, s.Balance = nil, nil, []string{"roundrobin"}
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
