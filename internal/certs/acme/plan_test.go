package acme

import (
	"crypto/x509"
	"errors"
	"math/big"
	"testing"
	"time"
)

const day = 24 * time.Hour

var issuedAt = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func leafOf(serial int64) *x509.Certificate {
	number := big.NewInt(serial)
	return &x509.Certificate{Raw: number.Bytes(), SerialNumber: number, NotBefore: issuedAt, NotAfter: issuedAt.Add(90 * day)}
}

func window(from, to time.Duration) advice {
	return advice{start: issuedAt.Add(from), end: issuedAt.Add(to)}
}

func TestWhenToRenew(t *testing.T) {
	for name, c := range map[string]struct {
		advice           advice
		earliest, latest time.Duration
	}{
		"without advice":   {advice{}, 60 * day, 60 * day},
		"sooner":           {window(10*day, 12*day), 10 * day, 12 * day},
		"later":            {window(70*day, 72*day), 70 * day, 72 * day},
		"after the expiry": {window(95*day, 97*day), 81 * day, 81 * day},
	} {
		times := map[time.Duration]bool{}
		for serial := range int64(20) {
			at := renewalTime(leafOf(1+serial), c.advice).Sub(issuedAt)
			if times[at] = true; at < c.earliest || at > c.latest {
				t.Errorf("%s: renewed after %s", name, at)
			}
		}
		if spread := len(times) > 1; spread != (c.earliest < c.latest) {
			t.Errorf("%s: %d different times", name, len(times))
		}
	}
}

func TestAdviceIsAskedForFirstAndOutlastsAnOutage(t *testing.T) {
	r, p, now := record{certificate: certificate{leaf: leafOf(1)}}, &plan{}, issuedAt.Add(65*day)
	if p.mustOrder(r, now) || !p.mustAsk(r.leaf, now) {
		t.Fatal("it does not ask before it orders")
	}
	given := window(70*day, 71*day)
	given.askAgainAt = now.Add(30 * day)
	if p.note(r.leaf, given, now); p.mustAsk(r.leaf, now.Add(time.Hour)) || !p.mustAsk(r.leaf, now.Add(maxAskInterval)) || !p.mustAsk(leafOf(2), now) {
		t.Error("it asks again at the wrong time")
	}
	if p.note(r.leaf, advice{}, now); p.mustOrder(r, now) || !p.mustOrder(r, issuedAt.Add(71*day)) {
		t.Error("the advice is lost")
	}
}

func TestAuthorityThatAlwaysAdvisesRenewalGetsAnOrderAnHour(t *testing.T) {
	r, p := record{certificate: certificate{leaf: leafOf(1)}}, &plan{}
	p.noteIssued(r.leaf, issuedAt)
	p.note(r.leaf, window(-2*day, -day), issuedAt)
	if p.mustOrder(r, issuedAt.Add(59*time.Minute)) || !p.mustOrder(r, issuedAt.Add(time.Hour)) {
		t.Errorf("the next order is at %s", p.notBefore)
	}
}

func TestFailedOrdersStayWithinTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		fail        func(failures, time.Time) failures
		least, most int
	}{
		"refusals": {func(f failures, now time.Time) failures { return f.after(refusal{"no"}, now) }, 5, 5},
		"crashes":  {failures.attempting, 5, 5},
		"outages":  {func(f failures, now time.Time) failures { return f.after(errors.New("no route"), now) }, 10, 15},
	} {
		var r record
		orders := 0
		for now := issuedAt; now.Before(issuedAt.Add(time.Hour)); now = now.Add(time.Second) {
			if new(plan).mustOrder(r, now) { // each is a fresh start
				orders, r.failures = orders+1, c.fail(r.failures, now)
			}
		}
		if orders < c.least || orders > c.most {
			t.Errorf("%s: %d orders in the first hour", name, orders)
		}
	}
}
