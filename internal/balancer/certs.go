package balancer

import (
	"context"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
)

// certCheckTimeout is short because a reload waits for the check of a renewed certificate.
const certCheckTimeout = 10 * time.Second

// watchCerts returns nil if certificates are not to be read.
func (b *balancer) watchCerts(ctx context.Context, store *files.Store) *certs.Watcher {
	if b.SkipValidation {
		return nil
	}
	shared := b.Certs.Paths
	if b.DontBindHTTPHTTPS {
		shared = nil
	}
	check := apply.CheckWith(*b.binary, store.Dir())
	return certs.NewWatcher(shared, b.paths().state, func(path string) (string, error) {
		set, _ := store.Load() // before the first config, HAProxy's defaults will do
		return checkCert(ctx, check, tlsSettings(conf.Parse(string(set.Config))), path)
	})
}

// logCertProblems is for a single sync, which ends before the certificates of its labels are polled.
func (b *balancer) logCertProblems() {
	if b.certWatcher != nil {
		b.tracker.SetCerts(b.certWatcher.Poll(nil))
	}
}

func (b *balancer) certPoller(running func() *conf.Document) *certs.Poller {
	if b.certWatcher == nil {
		return certs.Unwatched(b.Certs.Paths)
	}
	return certs.NewPoller(func(labelPaths []string) certs.Set {
		set := b.certWatcher.Poll(labelPaths)
		if len(set.Paths) == 0 { // HAProxy then refuses a config that has them, and says why
			set.Paths = b.Certs.Paths
		}
		return b.withIssued(set, running())
	})
}

// tlsSettings returns the lines of the global section that can decide whether a certificate
// loads, such as the security level, and the one that saves loading the system's CAs.
func tlsSettings(doc *conf.Document) (lines string) {
	for _, section := range doc.Sections {
		if section.Kind != "global" {
			continue
		}
		for line := range section.Lines() {
			if word := conf.Keyword(line); strings.HasPrefix(word, "ssl-") || strings.Contains(word, ".ssl.") {
				lines += conf.Directive(conf.RawWords(line)...)
			}
		}
	}
	return lines
}

// checkCert is a certs.Check.
func checkCert(ctx context.Context, check apply.Check, settings, path string) (refusal string, err error) {
	ctx, cancel := context.WithTimeout(ctx, certCheckTimeout)
	defer cancel()
	global := "global\n" + settings
	alerts, err := check(ctx, conf.Parse(global+"frontend certificate\n  timeout client 1s\n  bind abns@certificate ssl crt "+conf.Quote(path)+"\n"))
	switch {
	case len(alerts) == 0:
		return "", err
	case settings != "" && alerts[0].Line > 0 && alerts[0].Line <= strings.Count(global, "\n"):
		return checkCert(ctx, check, "", path) // they depend on something that we left out, such as an .if
	}
	_, reason, found := strings.Cut(alerts[0].Text, "'frontend' : ")
	if !found {
		reason = alerts[0].Text
	}
	return reason, nil
}
