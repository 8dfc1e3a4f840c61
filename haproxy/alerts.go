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

func (c checked) templateError() *TemplateError {
	alert, template := c.alerts[0], ""
	if lines := c.citedLines(alert); len(lines) > 0 {
		template = lines[0].Template
	}
	return &TemplateError{template, errors.New(alert.Text)}
}

// problemOf turns the first alert into a problem, with the label that most likely caused it.
func (c checked) problemOf(app *App) problem.Problem {
	alert, label := c.alerts[0], ""
	for _, line := range c.citedLines(alert) {
		if line.App == app.id() {
			label = cmp.Or(label, line.Label, app.labelIn(alert.Text), app.labelIn(line.text))
		}
	}
	text := alert.Text
	for _, s := range app.services {
		if s.Auth != nil {
			text = strings.ReplaceAll(text, s.Auth.Hash, logging.Mask)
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
		{"BACKEND_NETWORK_ALLOWED_ACL", s.AllowedNetworks},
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
