package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// Documents always name the operator's certificate files. Only on the way to a check or to
// the disk does a last good copy take the place of a bad file. So a file that goes bad, or
// is fixed, is no change of the config and takes no reload.

// CertFiles is a *certs.Watcher.
type CertFiles interface {
	Groups(paths []string) map[string]certs.Group
	SetInUse(paths []string)
	Original(path string) string
}

// CertSender is a live.Certs.
type CertSender interface {
	Send(context.Context, []plan.CertOp) (done []plan.CertOp, err error)
}

const certChanged = "a certificate changed"

// A certState says which certificates are meant, without reading any.
type certState struct {
	version int
	lists   string // the text of the crt-lists
}

// workerCerts is what the slow path's actions know of the certificates.
type workerCerts struct {
	// installed are those that the files on disk would load, and loaded those that the worker has.
	installed, loaded plan.Certs
	// failure is set from a failed operation until the next load.
	failure string
}

// withGoodCerts returns the document that HAProxy is to read now, and the certificates that it gets by that.
func (s *shared) withGoodCerts(doc *conf.Document) (*conf.Document, plan.Certs) {
	if s.CertFiles == nil {
		return doc, plan.Certs{}
	}
	groups := s.CertFiles.Groups(conf.CertPaths(doc))
	loaded := plan.CertsOf(doc, groups)
	if loaded.Authorities = s.CAFiles.Groups(conf.CAPaths(doc)); len(loaded.Authorities) > 0 {
		doc = conf.WithCAPaths(doc, loadFrom(loaded.Authorities))
	}
	return conf.WithCertPaths(doc, loadFrom(groups)), loaded
}

func loadFrom(groups map[string]certs.Group) func(path string) string {
	return func(path string) string { return cmp.Or(groups[path].LoadFrom, path) }
}

// withOriginalCerts undoes withGoodCerts for a document from the disk, which may be nil.
func (s *shared) withOriginalCerts(doc *conf.Document) *conf.Document {
	if s.CertFiles == nil || doc == nil {
		return doc
	}
	return conf.WithCAPaths(conf.WithCertPaths(doc, s.CertFiles.Original), s.CAFiles.Original)
}

// checkWithGoodCerts keeps a bad renewal from getting a config, or an app, refused.
func (s *shared) checkWithGoodCerts(check Check) Check {
	if check == nil {
		return nil
	}
	return func(ctx context.Context, doc *conf.Document) ([]process.Alert, error) {
		doc, _ = s.withGoodCerts(doc)
		return check(ctx, doc)
	}
}

// prepareCerts is withGoodCerts for a document that is about to be written or loaded.
func (s *slowPath) prepareCerts(doc *conf.Document) *conf.Document {
	if s.CertFiles != nil {
		s.CertFiles.SetInUse(conf.CertPaths(doc))
		s.CAFiles.SetInUse(conf.CAPaths(doc))
	}
	doc, s.certs.installed = s.withGoodCerts(doc)
	return doc
}

// certsAreStale prepares the document that the files hold, and reports whether a
// certificate has gone bad or has been fixed since they were written.
func (s *slowPath) certsAreStale(doc *conf.Document) (prepared *conf.Document, stale bool) {
	if s.CertFiles == nil || doc == nil {
		return doc, false
	}
	prepared = s.prepareCerts(doc)
	onDisk, err := parse(s.Store.Load(s.MapNames...))
	paths := func(doc *conf.Document) []string { return append(conf.CertPaths(doc), conf.CAPaths(doc)...) }
	return prepared, err == nil && !slices.Equal(paths(onDisk), paths(prepared))
}

// refreshCerts makes the files on disk, which hold doc, fit to be loaded now.
func (s *slowPath) refreshCerts(doc *conf.Document) {
	if prepared, stale := s.certsAreStale(doc); stale {
		if _, err := s.Store.Install(filesOf(prepared)); err != nil {
			s.writeFailed(err) // they may load all the same
		}
	}
}

// inheritCerts assumes that someone else's HAProxy has the certificates of the config on disk, which may be nil.
func (s *slowPath) inheritCerts(onDisk *conf.Document) {
	if onDisk == nil {
		return
	}
	if _, stale := s.certsAreStale(onDisk); stale {
		s.certs.failure = certChanged
	}
	s.certs.loaded = s.certs.installed
	s.state.haproxy.certs.lists, s.state.haproxy.certReload = conf.CertLists(onDisk), s.certs.failure
}

// updateCerts brings the certificates of the running config up to date, as far as that
// takes no reload. It is the slow path's work so that it never overlaps a reload, and so
// that it cannot hold up a dying task.
func (s *slowPath) updateCerts(ctx context.Context, running *conf.Document) result {
	if s.CertFiles == nil {
		return result{certReload: certChanged}
	}
	_, desired := s.withGoodCerts(running)
	p := plan.DiffCerts(s.certs.loaded, desired)
	switch {
	case len(p.Ops) == 0:
	case !s.RuntimeAPI:
		return result{certReload: "the Runtime API is off: " + plan.Describe(p.Ops)}
	default:
		done, err := s.CertSender.Send(ctx, p.Ops)
		if err != nil {
			s.certs.failure = cmp.Or(s.certs.failure, "a certificate could not be changed over the socket: "+err.Error())
		}
		if len(done) > 0 {
			s.Monitor.Changed(Change{Kind: CertsChanged, CertOps: done})
		}
	}
	s.certs.loaded = p.After
	return result{certReload: cmp.Or(s.certs.failure, p.Reload)}
}
