package inspect

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// certificate names the one that a frontend presents for a host. sni is empty for an address.
func (e *Explanation) certificate(frontend *conf.Section, host, sni string) {
	offered := e.running.certsOf(frontend)
	if len(offered) == 0 {
		return
	}
	if slices.ContainsFunc(offered, func(c certs.Cert) bool { return c.NotAfter.IsZero() }) { // we have not read it
		var paths []string
		for _, c := range offered {
			paths = append(paths, c.Path)
		}
		e.facts.Row("certificate", strings.Join(paths, " or ")+", whose names the balancer does not know")
		return
	}
	chosen := certsFor(offered, sni)
	for _, c := range chosen {
		e.facts.Row("certificate", describeCert(c))
	}
	switch {
	case len(chosen) == 0:
		e.facts.Row("certificate", describeCert(offered[0]))
		e.facts.Row("note", "that is the default certificate, whose names do not cover "+host)
	case len(chosen) > 1:
		e.facts.Row("note", "of these certificates, HAProxy picks by the kinds of key that the client takes")
	}
}

// certsOf returns a frontend's certificates in HAProxy's order. Of those that only a
// label or a template names, the balancer knows just the path.
func (r *Running) certsOf(frontend *conf.Section) (offered []certs.Cert) {
	for _, ref := range slices.Concat(conf.CertRefs(&conf.Document{Sections: []*conf.Section{frontend}, Maps: r.Document.Maps})...) {
		paths := ref.Listed
		if paths == nil {
			paths = []string{ref.Path}
		}
		for _, path := range paths {
			read := slices.DeleteFunc(slices.Clone(r.Certs), func(c certs.Cert) bool {
				return c.Path != path && !strings.HasPrefix(filepath.Clean(c.Path), filepath.Clean(path)+"/")
			})
			if offered = append(offered, read...); len(read) == 0 {
				offered = append(offered, certs.Cert{Path: path})
			}
		}
	}
	return offered
}

// certsFor returns those with the very name, or else those with its wildcard.
func certsFor(offered []certs.Cert, sni string) (chosen []certs.Cert) {
	_, domain, _ := strings.Cut(sni, ".")
	for _, name := range []string{sni, "*." + domain} {
		for _, c := range offered {
			if slices.ContainsFunc(c.Names, func(own string) bool { return strings.EqualFold(own, name) }) {
				chosen = append(chosen, c)
			}
		}
		if chosen != nil {
			break
		}
	}
	return chosen
}

func describeCert(c certs.Cert) string {
	text := c.Path
	if len(c.Names) > 0 {
		text += ", for " + strings.Join(c.Names, " ")
	}
	if c.NotAfter.Before(time.Now()) {
		return text + ", expired on " + c.NotAfter.UTC().Format(time.DateOnly)
	}
	return text + ", until " + c.NotAfter.UTC().Format(time.DateOnly)
}
