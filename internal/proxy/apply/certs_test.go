package apply

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
)

// stuckCerts is one certificate file, and a socket that takes a minute to fail.
type stuckCerts struct{ renewals atomic.Int32 }

func (c *stuckCerts) Groups([]string) map[string]certs.Group {
	file := certs.File{Name: "a.pem", PEM: "text", Fingerprint: certs.Fingerprint{byte(c.renewals.Load())}}
	return map[string]certs.Group{"a.pem": {LoadFrom: "a.pem", Files: []certs.File{file}}}
}

func (*stuckCerts) SetInUse([]string)           {}
func (*stuckCerts) Original(path string) string { return path }

func (*stuckCerts) Send(ctx context.Context, _ []plan.CertOp) ([]plan.CertOp, error) {
	return nil, errors.Join(sleep(ctx, time.Minute), errors.New("no answer"))
}

func TestStuckCertificateHoldsUpNoTaskAndEndsInAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, files := newMachine(t), &stuckCerts{}
		r := m.start(Options{RuntimeAPI: true, CertFiles: files, CAFiles: certs.NewWatcher(nil, t.TempDir(), nil).Authorities(), CertSender: files}, true)
		set := func(server int) {
			doc := conf.Parse("frontend f\n  bind :1 ssl crt a.pem\n" + textOf(config("first", server)))
			r.Set(Desired{Document: doc, CertVersion: int(files.renewals.Load()), Report: func(context.Context, Outcome) {}}, Trigger{})
			synctest.Wait()
		}
		set(1)
		time.Sleep(time.Hour)
		began := time.Now()
		files.renewals.Add(1)
		set(1)
		set(2)
		m.with(func() {
			if strings.Contains(m.runs, "server s1") {
				t.Errorf("HAProxy still runs\n%s", m.runs)
			}
		})
		if got := m.loadsWithin(began, time.Hour); got != "[1m0s]" {
			t.Errorf("loads at %s", got)
		}
	})
}
