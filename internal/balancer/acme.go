package balancer

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/certs/acme"
	"github.com/marathonlb/marathon-lb/internal/conf"
)

// unknownThumbprint stands for the account key in a config that is only printed or checked.
const unknownThumbprint = "THUMBPRINT"

// ACMEDir returns the folder of the account key and the certificates.
func (s *Settings) ACMEDir() string {
	return cmp.Or(s.ACME.Dir, filepath.Join(s.paths().state, "acme"))
}

func (s *Settings) thumbprint() string {
	if s.ACME.Email == "" {
		return ""
	}
	return cmp.Or(s.accountThumbprint, unknownThumbprint)
}

// openACME needs the state folder, and so comes after the first pipeline. It makes a second that knows the account key.
func (b *balancer) openACME() (err error) {
	if b.ACME.Email == "" {
		return nil
	}
	options := b.ACME
	options.Dir = b.ACMEDir()
	if b.acme, err = acme.Open(options, b.log); err != nil {
		return err
	}
	b.accountThumbprint = b.acme.Thumbprint()
	b.pipeline, err = b.buildOptions(b.sys, b.binary)
	return err
}

// acmeHosts returns the hosts whose challenges a config answers. They come from the config
// that runs, so that renewals go on after a start without Marathon. doc may be nil.
func acmeHosts(doc *conf.Document) (hosts []acme.Host) {
	for _, m := range cmp.Or(doc, &conf.Document{}).Maps {
		if m.Name != haproxy.ACMEMap {
			continue
		}
		for line := range strings.Lines(m.Text) {
			if words := strings.Fields(line); len(words) == 3 {
				hosts = append(hosts, acme.Host{Name: words[0], App: words[1], Label: words[2]})
			}
		}
	}
	return hosts
}

// withIssued adds the authority's certificates to the operator's.
func (b *balancer) withIssued(set certs.Set, running *conf.Document) certs.Set {
	if b.acme == nil {
		return set
	}
	set.Issued = b.acme.Files()
	for _, cert := range set.Certs {
		set.OwnNames = append(set.OwnNames, cert.Names...)
	}
	served, problems := b.acme.Report(acmeHosts(running))
	set.Certs, set.Problems = append(set.Certs, served...), slices.Concat(set.Problems, problems)
	return set
}
