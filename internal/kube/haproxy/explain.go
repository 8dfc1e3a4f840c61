package haproxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// explain adds to each of HAProxy's alerts the line that it names: the user has only
// the template, in which line numbers differ. Any other error stays as it is.
func (r renderer) explain(err error, doc *conf.Document) error {
	refused, ok := errors.AsType[*process.Refusal](err)
	if !ok {
		return err
	}
	hide, alerts := r.redactor(), slices.Clone(refused.Alerts)
	for i, alert := range alerts {
		alerts[i].Text = hide(alert.Text)
		if line, _, ok := doc.Line(alert.Line); ok {
			alerts[i].Text = problem.Quote(hide(line)) + ": " + alerts[i].Text + replacementOf(line, doc)
		}
	}
	return refusal{&process.Refusal{Alerts: alerts}}
}

// replacementOf says what to write for a line whose removed directive has no exact translation.
func replacementOf(line string, doc *conf.Document) string {
	for _, t := range translations(doc) {
		if t.Old == line && t.Advice != "" {
			return " (it " + t.Explain(logging.RedactConfig) + ")"
		}
	}
	return ""
}

func translations(doc *conf.Document) (all []conf.Translation) {
	for _, section := range doc.Sections {
		_, some := conf.Translate(section)
		all = append(all, some...)
	}
	return all
}

// redactor hides passwords and the environment's values, which a template can put in any line.
func (r renderer) redactor() func(string) string {
	secrets := []string{r.password}
	for _, value := range r.env {
		secrets = append(secrets, fmt.Sprint(value))
	}
	for _, secret := range slices.Clone(secrets) {
		secrets = append(secrets, strings.Trim(conf.Quote(secret), `'"`))
	}
	hide := logging.Redactor(secrets)
	return func(text string) string { return hide(logging.RedactConfig(text)) }
}
