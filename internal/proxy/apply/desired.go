package apply

import (
	"context"
	"net/netip"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
	"github.com/marathonlb/marathon-lb/internal/schedule"
)

// Desired is a config that HAProxy should run.
type Desired struct {
	Document *conf.Document
	// CertVersion counts the changes to certificate files, which the document does not show.
	CertVersion int
	// Incomplete is set for a document that must never be loaded. Its servers still change.
	Incomplete bool
	// Checked is set if the caller has had the document checked. Its ports are still tried before each reload.
	Checked bool
	// FateOf decides about the servers that the document drops, where that takes a reload. It may be nil.
	FateOf plan.FateOf
	// OptionalPorts returns the addresses that the caller can do without. If one of them
	// is busy, the outcome says so. It may be nil.
	OptionalPorts func() []netip.AddrPort

	// Sent is called once the server changes have been sent. It may be nil, and must be quick.
	Sent func()
	// Report is called with each outcome. A config that a newer one replaces may have
	// none. No check or reload starts before Report returns, so a caller that learns
	// something from the outcome can first set a better config.
	Report func(context.Context, Outcome)
}

// identical reports whether HAProxy could not tell the two apart. The other may be nil.
func (d *Desired) identical(other *Desired) bool {
	return other != nil && d.Document == other.Document && d.CertVersion == other.CertVersion && d.Incomplete == other.Incomplete
}

func (d *Desired) optionalPorts() []netip.AddrPort {
	if d.OptionalPorts == nil {
		return nil
	}
	return d.OptionalPorts()
}

// A Trigger says why a config is set.
type Trigger struct {
	// ChangedAt is when we first heard of the change, or zero.
	ChangedAt time.Time
	// Resync asks to compare the files and HAProxy's real servers with the config.
	Resync bool
	// Retry asks for another attempt now, even if one like it was refused or has failed.
	Retry bool
}

// Merge returns one trigger for two changes.
func (t Trigger) Merge(other Trigger) Trigger {
	return Trigger{schedule.Earliest(t.ChangedAt, other.ChangedAt), t.Resync || other.Resync, t.Retry || other.Retry}
}

// An Outcome is what became of an attempt to apply a config.
type Outcome struct {
	Result Result
	// Alerts are HAProxy's reasons if it refused the config, and KeptAt is where a copy lies, or "".
	Alerts []process.Alert
	KeptAt string
	// Ports are the optional ports that are busy.
	Ports []process.BusyPort
	// Attempts counts the failed reloads of this config.
	Attempts int
}

// A Result is the kind of an outcome.
type Result string

// The results. The applier tells its Monitor of each failure, and retries by itself
// unless it has given up. It cannot fix a refusal or a busy port; only the caller can.
const (
	Applied Result = "applied"
	// Refused has no alerts if the document is incomplete.
	Refused      Result = "refused"
	PortsBusy    Result = "ports busy"
	CheckFailed  Result = "check failed"
	WriteFailed  Result = "write failed"
	ReloadFailed Result = "reload failed"
	GaveUp       Result = "gave up"
)
