package acme

import (
	"crypto/x509"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// This file decides when to order. It touches no clock, disk or network.

var (
	// refusalRetry stays within Let's Encrypt's five failed validations of a name in an hour.
	refusalRetry = schedule.Backoff{First: 2 * time.Minute, Max: time.Hour}
	// outageRetry is for an authority that does not answer, which counts towards no limit.
	outageRetry = schedule.Backoff{First: 5 * time.Second, Max: 10 * time.Minute}
)

// The bounds of the time between two questions about a certificate's renewal.
const (
	minAskInterval = time.Minute
	maxAskInterval = 6 * time.Hour
)

// A plan is what we know of one host beyond its record. It is not stored, so each start asks the authority again.
type plan struct {
	// notBefore holds back any order.
	notBefore time.Time
	// askedOf is the certificate that advice is about, and askAt when to ask again.
	askedOf *x509.Certificate
	advice  advice
	askAt   time.Time
}

// advice is the window in which the authority wants a certificate renewed. It is zero if it names none.
type advice struct{ start, end, askAgainAt time.Time }

func (p *plan) mustAsk(leaf *x509.Certificate, now time.Time) bool {
	return !leaf.Equal(p.askedOf) || !now.Before(p.askAt)
}

// note keeps earlier advice on the same certificate if there is no new one.
func (p *plan) note(leaf *x509.Certificate, a advice, now time.Time) {
	if !a.start.IsZero() || !leaf.Equal(p.askedOf) {
		p.advice = a
	}
	wait := time.Hour
	if !a.askAgainAt.IsZero() {
		wait = min(max(a.askAgainAt.Sub(now), minAskInterval), maxAskInterval)
	}
	p.askedOf, p.askAt = leaf, now.Add(wait)
}

// noteIssued keeps an authority that wants every certificate renewed at once from getting orders without end.
func (p *plan) noteIssued(leaf *x509.Certificate, now time.Time) {
	p.notBefore = now.Add(min(time.Hour, lifeOf(leaf)/3))
}

func (p *plan) mustOrder(r record, now time.Time) bool {
	switch {
	case now.Before(p.notBefore), now.Before(r.failures.RetryAt):
		return false
	case r.leaf == nil:
		return true
	}
	return r.leaf.Equal(p.askedOf) && !now.Before(renewalTime(r.leaf, p.advice))
}

// renewalTime spreads certificates over the advised window by their serial numbers, so that
// each balancer picks the same time. Whatever the advice, a tenth of the life is left for retries.
func renewalTime(leaf *x509.Certificate, a advice) time.Time {
	if a.start.IsZero() {
		return leaf.NotAfter.Add(-lifeOf(leaf) / 3)
	}
	share := float64(crc32.ChecksumIEEE(leaf.SerialNumber.Bytes())) / math.MaxUint32
	at := a.start.Add(time.Duration(share * float64(a.end.Sub(a.start))))
	if latest := leaf.NotAfter.Add(-lifeOf(leaf) / 10); at.After(latest) {
		return latest
	}
	return at
}

func lifeOf(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) }

// failures are the orders for a host that have failed since its last certificate. They are stored.
type failures struct {
	// Refusals and Outages count apart, so that a long outage does not delay the retry of a first refusal.
	Refusals int       `json:"refusals"`
	Outages  int       `json:"outages"`
	Reason   string    `json:"reason"`
	RetryAt  time.Time `json:"retryAt"`
}

// attempting returns what holds if we never learn how the next order ended.
func (f failures) attempting(now time.Time) failures {
	f.Refusals++
	f.RetryAt = now.Add(refusalRetry.After(f.Refusals))
	return f
}

func (f failures) after(err error, now time.Time) failures {
	if _, refused := errors.AsType[refusal](err); refused {
		f = f.attempting(now)
		f.Reason, f.Outages = err.Error(), 0
		return f
	}
	f.Outages++
	f.RetryAt = now.Add(outageRetry.After(f.Outages))
	f.Reason = fmt.Sprintf("the authority does not answer (%.300q); check --acme-directory, --acme-ca-cert and the network", err)
	return f
}

func (f failures) String() string {
	return fmt.Sprintf("%s; the next attempt is at %s", f.Reason, f.RetryAt.UTC().Format(time.RFC3339))
}

// replaced returns the certificate that an order says it replaces, or nil. After a refusal it
// names none, since the authority may not know it, as when the account key has changed.
func (r record) replaced() *x509.Certificate {
	if r.failures.Refusals > 0 {
		return nil
	}
	return r.leaf
}
