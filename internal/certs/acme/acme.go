// Package acme gets and renews one certificate for each host from an authority.
//
// It never talks to HAProxy. The answer to a challenge depends only on the account key,
// so the config gives it. All that has to last is in one folder, which balancers may share.
package acme

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/marathonlb/marathon-lb/internal/certs"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

const (
	lookInterval = time.Second
	// headStart lets the other balancers learn of a new host, since the challenge may reach any of them.
	headStart = 3 * time.Second
	// ordersAtOnce keeps a host whose validation hangs from holding up the rest.
	ordersAtOnce = 4
	// questionsAtOnce is how many renewal times are asked for before orders get their next turn.
	questionsAtOnce = 20
)

// Options say whom to ask, and where to keep the results.
type Options struct {
	Email string
	// Directory is the authority's URL. CACert, if not empty, is a file with the CAs to trust for it.
	Directory, CACert string
	Dir               string
}

// A Host is a name that needs a certificate, with the label that asks for it.
type Host struct{ Name, App, Label string }

// A Manager keeps the certificates of some hosts valid. It is safe for concurrent use.
type Manager struct {
	authority *authority
	folder    *folder
	log       logrus.FieldLogger
	// folderErr says why the last look at the folder failed.
	folderErr atomic.Pointer[error]
}

// Open reads the account key, or makes one. It does not contact the authority.
func Open(o Options, log logrus.FieldLogger) (*Manager, error) {
	f, err := openFolder(o.Dir, o.Directory)
	if err != nil {
		return nil, err
	}
	a, err := newAuthority(o, f.key)
	return &Manager{authority: a, folder: f, log: log}, err
}

// Thumbprint stands for the account key in the answer to a challenge.
func (m *Manager) Thumbprint() string { return m.authority.thumbprint }

// Files returns the path of each certificate in the folder, by host. They include
// those that other balancers have put there.
func (m *Manager) Files() map[string]string {
	files := map[string]string{}
	for host, r := range m.folder.read() {
		if r.leaf != nil {
			files[host] = m.folder.certPath(host)
		}
	}
	return files
}

// Run keeps the certificates valid until ctx ends. hosts returns those whose challenges HAProxy answers now.
func (m *Manager) Run(ctx context.Context, hosts func() []Host) {
	w := worker{Manager: m, plans: map[string]*plan{}}
	_ = schedule.Poll(ctx, lookInterval, func() bool {
		err := m.folder.restore()
		if err == nil {
			w.follow(hosts(), time.Now())
			w.askForRenewalTimes(ctx)
			err = w.orderAllDue(ctx)
		}
		m.folderErr.Store(&err)
		return false
	})
}

// A worker holds the fields that belong to the goroutine of Run.
type worker struct {
	*Manager
	plans map[string]*plan // by host
}

func (w *worker) follow(hosts []Host, now time.Time) {
	plans := make(map[string]*plan, len(hosts))
	for _, host := range hosts {
		if plans[host.Name] = w.plans[host.Name]; plans[host.Name] == nil {
			plans[host.Name] = &plan{notBefore: now.Add(headStart)}
		}
	}
	w.plans = plans
}

func (w *worker) askForRenewalTimes(ctx context.Context) {
	records, asked := w.folder.read(), 0
	for host, p := range w.plans {
		if leaf := records[host].leaf; leaf != nil && p.mustAsk(leaf, time.Now()) && asked < questionsAtOnce {
			advice, err := w.authority.renewalAdvice(ctx, leaf)
			if err != nil {
				w.log.Debugf("ask when to renew the certificate for %s: %v", host, err)
			}
			p.note(leaf, advice, time.Now())
			asked++
		}
	}
}

func (w *worker) due() map[string]record {
	due, records := map[string]record{}, w.folder.read()
	for host, p := range w.plans {
		if p.mustOrder(records[host], time.Now()) {
			due[host] = records[host]
		}
	}
	return due
}

// orderAllDue leaves the work to another balancer that is at it already. Its error is about the folder.
func (w *worker) orderAllDue(ctx context.Context) error {
	if len(w.due()) == 0 {
		return nil
	}
	unlock, err := w.folder.tryLock()
	if unlock == nil {
		return err
	}
	defer unlock()
	var orders errgroup.Group
	orders.SetLimit(ordersAtOnce)
	signIn := sync.OnceValues(func() (*session, error) { return w.authority.signIn(ctx) })
	for host, r := range w.due() { // again, since the other may just have finished
		p := w.plans[host]
		orders.Go(func() error { return w.order(ctx, signIn, host, r, p) })
	}
	return orders.Wait()
}

// order notes the attempt before it begins. So neither a crash nor a full disk can make
// us order again and again, which the authority's limits would punish for days.
func (w *worker) order(ctx context.Context, signIn func() (*session, error), host string, r record, p *plan) error {
	if ctx.Err() != nil {
		return nil
	}
	if err := w.folder.setFailures(host, r.failures.attempting(time.Now())); err != nil {
		return err
	}
	s, err := signIn()
	var issued certificate
	if err == nil {
		issued, err = s.order(ctx, host, r.replaced())
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return w.folder.setFailures(host, r.failures)
	case err != nil:
		return w.folder.setFailures(host, r.failures.after(err, time.Now()))
	}
	p.noteIssued(issued.leaf, time.Now())
	if err := w.folder.save(host, issued.pem); err != nil {
		return err
	}
	w.log.Infof("got a certificate for %s, valid until %s", host, issued.leaf.NotAfter.UTC().Format(time.RFC3339))
	return w.folder.setFailures(host, failures{})
}

// Report returns the certificates of some hosts, and why any is missing or not renewed.
func (m *Manager) Report(hosts []Host) (served []certs.Cert, problems []problem.Problem) {
	if err := m.folderErr.Load(); err != nil && *err != nil {
		problems = append(problems, problem.Fail("", "", fmt.Sprintf(
			"no certificate can be ordered, since %s cannot be written: %v; check --acme-dir", m.folder.root, problem.Cause(*err))))
	}
	records := m.folder.read()
	for _, host := range hosts {
		r := records[host.Name]
		if r.leaf != nil {
			served = append(served, certs.Cert{Path: m.folder.certPath(host.Name), Names: r.leaf.DNSNames, NotAfter: r.leaf.NotAfter})
		}
		switch {
		case r.failures.Reason == "":
		case r.leaf == nil:
			problems = append(problems, problem.Fail(host.App, host.Label, host.Name+" has no certificate: "+r.failures.String()))
		default:
			problems = append(problems, problem.Warn(host.App, host.Label, fmt.Sprintf("the certificate for %s, which expires at %s, is not renewed: %s",
				host.Name, r.leaf.NotAfter.UTC().Format(time.RFC3339), r.failures)))
		}
	}
	return served, problems
}
