package haproxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// A sharedHead is a template that opens one of the balancer's own listeners. It is
// in the config even without apps.
type sharedHead struct {
	name string
	// flag sets the address, in the place of stockAddress.
	flag, address, stockAddress string
	// mode is the one that the default rules need, and rule is the most common of those.
	mode, rule string
}

// sharedHeads lists the heads that these options put into the config.
func (o Options) sharedHeads() []sharedHead {
	heads := []sharedHead{
		{"HEAD", "--stats-bind", o.StatsBind, "0.0.0.0:9090", "", ""},
		{appIDHead, "--appid-bind", o.AppIDBind, "*:9091", "http", "HTTP_FRONTEND_APPID_ACL"},
	}
	if o.NoSharedFrontends {
		return heads
	}
	https := sharedHead{httpsHead, "--https-bind", o.HTTPSBind, "*:443", "http", "HTTPS_FRONTEND_ACL"}
	if o.GroupByVHost {
		https.name, https.mode, https.rule = "HTTPS_GROUPED_FRONTEND_HEAD", "tcp", "HTTPS_GROUPED_VHOST_FRONTEND_ACL"
	}
	return append(heads, sharedHead{"HTTP_FRONTEND_HEAD", "--http-bind", o.HTTPBind, "*:80", "http", "HTTP_FRONTEND_ACL"}, https)
}

const appIDHead, httpsHead = "HTTP_FRONTEND_APPID_HEAD", "HTTPS_FRONTEND_HEAD"

// sectionsIn returns the sections that the head has opened.
func (h sharedHead) sectionsIn(doc *conf.Document) []*conf.Section {
	return slices.DeleteFunc(slices.Clone(doc.Sections), func(s *conf.Section) bool { return s.Fragments[0].Template != h.name })
}

// checkSharedHeads reports the operator's heads that HAProxy accepts, but that cannot
// do their job. bare is the config without apps.
func (e *emitter) checkSharedHeads(bare *conf.Document) {
	for _, h := range e.options.sharedHeads() {
		if !e.global(h.name).Overridden() {
			continue
		}
		sections := h.sectionsIn(bare)
		e.checkBindFlag(h, sections)
		switch {
		case h.name == "HEAD":
			e.checkHeadAdditions()
		case len(sections) > 0: // an empty head drops its frontend on purpose
			e.checkSharedFrontend(h, sections[len(sections)-1], bare)
		}
	}
}

func (e *emitter) checkBindFlag(h sharedHead, sections []*conf.Section) {
	if h.address == "" || h.address == h.stockAddress {
		return
	}
	wanted := conf.ParseBind(h.address)
	for _, s := range sections {
		if s.Has("bind", h.address) || len(wanted) > 0 && slices.Contains(s.Binds(), wanted[0]) {
			return
		}
	}
	e.warn(e.origin(h.name), fmt.Sprintf("%s %s has no effect, because this template replaces the line that it sets; "+
		"put `bind %s` in the template, or drop the flag", h.flag, problem.Quote(h.address), h.address))
}

// statsKeywords start the lines that people mean to add to the stats listener.
var statsKeywords = []string{
	"stats", "bind", "acl", "monitor", "monitor-uri", "use_backend", "redirect", "http-request", "http-response", "tcp-request",
}

// checkHeadAdditions reports a HEAD without a section line that seems to be meant for
// global or defaults. Its lines land in the last section of the default.
func (e *emitter) checkHeadAdditions() {
	text := e.global("HEAD").String()
	if _, opens := sectionLineFirst(text); opens {
		return
	}
	for line := range strings.Lines(text) {
		if hasDirective(line) && !slices.Contains(statsKeywords, conf.Keyword(line)) || strings.HasPrefix(strings.TrimSpace(line), "stats socket") {
			e.warn(e.origin("HEAD"), quoteConfig(line)+" has no section line before it, so it lands in `listen stats` and applies to no app; "+
				"put it in HAPROXY_GLOBAL_EXTRA or HAPROXY_DEFAULTS_EXTRA")
			return
		}
	}
}

// checkSharedFrontend checks the section that the apps' rules are added to.
func (e *emitter) checkSharedFrontend(h sharedHead, s *conf.Section, bare *conf.Document) {
	origin, opening := e.origin(h.name), quoteConfig(sectionLine(s))
	refuse := e.unusable
	if h.name == appIDHead { // few use that port, and it must not keep the others closed
		refuse = e.warn
	}
	mode, stockRules := bare.Mode(s), !e.global(h.rule).Overridden()
	choosesTCP := mode == "tcp" && s.Has("mode")
	switch {
	case s.Kind != "frontend" && s.Kind != "listen":
		refuse(origin, opening+" is its last section, so the apps' rules land there and route nothing; open the frontend last")
	case !s.Has("bind"):
		refuse(origin, opening+" has no bind line, so its port is closed; add one, or drop the frontend on purpose with an empty template file")
	case choosesTCP && h.name == httpsHead, !stockRules && (choosesTCP || h.name == httpsHead): // as for passing TLS through
	case mode != h.mode:
		// The rules may still work: those on SNI do in both modes, and overrides can bring any.
		if h.name == httpsHead || choosesTCP || !stockRules {
			refuse = e.warn
		}
		refuse(origin, fmt.Sprintf("%s is in %s mode, which the default rules are not made for; give it the line `mode %s`", opening, mode, h.mode))
	case h.name == httpsHead && stockRules && !e.options.RouteHTTPSByHost && !slices.Contains(bindWords(s), "ssl"):
		e.warn(origin, opening+" has no `ssl` on its bind line, so no vhost matches there; add `ssl {sslCerts}`")
	}
}

func bindWords(s *conf.Section) []string {
	return slices.Concat(slices.Collect(s.Directives("bind"))...)
}

// settingAtFault returns the error for a line of our own that HAProxy refuses. What
// it does not like there comes from a flag or variable.
func (r *Renderer) settingAtFault(line cited, alert string) *TemplateError {
	heads := r.options.sharedHeads()
	i := slices.IndexFunc(heads, func(h sharedHead) bool { return h.name == line.Template })
	if i < 0 {
		return nil
	}
	setting := heads[i].flag
	switch keyword := conf.Keyword(line.text); {
	case keyword == "option" && line.Template == "HEAD":
		setting = "HAPROXY_GLOBAL_DEFAULT_OPTIONS"
	case keyword != "bind":
		return nil
	case strings.Contains(line.text, " ssl"):
		setting = "--ssl-certs or " + setting
	}
	return &TemplateError{setting: setting, err: errors.New(alert)}
}
