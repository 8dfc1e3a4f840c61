package haproxy

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/templates"
)

// missingBackend finds the name in the one common alert that has no line.
var missingBackend = regexp.MustCompile(`unable to find required (?:use|default)_backend: '([^']+)'`)

// A cited line is one that an alert is about.
type cited struct {
	conf.Origin
	text string
}

func (c checked) citedLines(alert Alert) []cited {
	var lines []cited
	for _, number := range []int{alert.Line, alert.Also} {
		if text, origin, ok := c.doc.Line(number); ok {
			lines = append(lines, cited{origin, text})
		}
	}
	if m := missingBackend.FindStringSubmatch(alert.Text); m != nil {
		for _, section := range c.doc.Sections {
			for line, origin := range section.Lines() {
				if routesTo(line, m[1]) {
					lines = append(lines, cited{origin, line})
				}
			}
		}
	}
	return lines
}

// templateError blames the first alert on one of the operator's templates, or else on
// a setting. A default template is never at fault, though HAProxy may name its line.
// app is the one with which the alert came up, or nil.
func (c checked) templateError(r *Renderer, app *App) *TemplateError {
	alert := c.alerts[0]
	lines := c.citedLines(alert)
	for _, line := range lines {
		if r.isOperators(line) {
			return &TemplateError{template: line.Template, err: errors.New(withLine(alert, line, app))}
		}
	}
	for _, line := range lines {
		if fault := r.settingAtFault(line, withLine(alert, line, app)); fault != nil {
			return fault
		}
	}
	var suspects []string
	for _, info := range templates.All() {
		if r.global(info.Name).Overridden() {
			suspects = append(suspects, "HAPROXY_"+info.Name)
		}
	}
	if len(suspects) == 0 {
		return &TemplateError{setting: "a flag or this build of HAProxy", err: errors.New(app.masked(alert.Text))}
	}
	return &TemplateError{err: errors.New(strings.TrimSuffix(app.masked(alert.Text), ".") + "; look at " + strings.Join(suspects, ", "))}
}

// isOperators reports whether a line comes from a global override. A head can consist
// of both the default and the override.
func (r *Renderer) isOperators(line cited) bool {
	if line.Label != "" || line.Template == "" || !r.global(line.Template).Overridden() {
		return false
	}
	source := r.global(line.Template).String()
	_, replaces := sectionLineFirst(source)
	keyword := conf.Keyword(line.text)
	return replaces || strings.Contains(source, keyword) || !strings.HasSuffix(line.Template, "HEAD") ||
		!strings.Contains(r.stock(line.Template).String(), keyword) && keyword != "option"
}

// withLine returns an alert with the line that it is about, since HAProxy often does not quote the bad value.
func withLine(alert Alert, line cited, app *App) string {
	return strings.TrimSuffix(app.masked(alert.Text), ".") + "; the line is " + quoteConfig(app.masked(line.text))
}

// masked hides the app's passwords, which a template can put anywhere. The app may be nil.
func (a *App) masked(text string) string {
	if a == nil {
		return text
	}
	for _, s := range a.services {
		if s.Auth == nil {
			continue
		}
		for _, in := range []conf.Quoting{conf.Bare, conf.SingleQuoted, conf.DoubleQuoted} {
			text = strings.ReplaceAll(text, conf.Escape(s.Auth.Hash, in), logging.Mask)
		}
		text = strings.ReplaceAll(text, s.Auth.Hash, logging.Mask)
	}
	return text
}

// problemOf turns the first alert into a problem, with the label that most likely caused it.
func (c checked) problemOf(app *App) problem.Problem {
	alert := c.alerts[0]
	label, text := "", app.masked(alert.Text)
	for _, line := range c.citedLines(alert) {
		if line.App == app.id() && label == "" {
			label, text = cmp.Or(line.Label, app.labelIn(alert.Text), app.labelIn(line.text)), withLine(alert, line, app)
		}
	}
	return problem.Fail(app.id(), cmp.Or(label, app.labelIn(alert.Text), app.onlyTemplate()), "HAProxy refuses it: "+text)
}

// labelIn returns the label, other than a template, whose value has a word that is in the text.
func (a *App) labelIn(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t'\"<>", r) })
	for i := range a.services {
		s := &a.services[i]
		for _, l := range uncheckedLabels(s) {
			if slices.ContainsFunc(l.words, func(w string) bool { return slices.Contains(words, w) || strings.Contains(text, "'"+w+"'") }) {
				return s.Label(l.name)
			}
		}
		if s.BindAddr != "*" && strings.Contains(text, s.BindAddr+":") && strings.Contains(text, "bind") {
			return s.Label("BIND_ADDR")
		}
	}
	return ""
}

type labelWords struct {
	name  string
	words []string
}

// uncheckedLabels lists the labels whose values only HAProxy can validate.
func uncheckedLabels(s *labels.MarathonService) []labelWords {
	all := []labelWords{
		{"BIND_OPTIONS", s.BindOptions}, {"SSL_CERT", s.SSLCerts}, {"PATH", s.Path},
		{"BACKEND_NETWORK_ALLOWED_ACL", s.AllowedNetworks}, {"BACKEND_CA_FILE", s.CAFiles()},
	}
	if !slices.Equal(s.Balance, []string{"roundrobin"}) {
		all = append(all, labelWords{"BALANCE", append([]string{"balance"}, s.Balance...)})
	}
	if s.Auth != nil {
		all = append(all, labelWords{"AUTH", []string{s.Auth.User}})
	}
	return all
}

// onlyTemplate returns the app's template label if it has just one.
func (a *App) onlyTemplate() string {
	var keys []string
	for i := range a.services {
		for name := range a.services[i].Templates {
			keys = append(keys, a.services[i].Label(name))
		}
	}
	if len(keys) != 1 {
		return ""
	}
	return keys[0]
}
