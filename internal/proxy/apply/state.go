package apply

import (
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// A phase is what the slow path is doing.
type phase string

// In these phases it waits for news, or for a time.
const (
	idle           phase = "idle"
	down           phase = "down"    // an HAProxy of ours is not running
	blocked        phase = "blocked" // the config was refused, and the caller has to change it
	waitingToRetry phase = "waiting to retry"
	gaveUp         phase = "gave up"
	pausing        phase = "pausing between reloads"
)

// In these an action is under way, and the next input holds its result.
const (
	checking       phase = "checking"
	reloading      phase = "reloading"
	updatingCerts  phase = "updating certificates"
	writing        phase = "writing"
	reporting      phase = "reporting"
	starting       phase = "starting from the files"
	reloadingFiles phase = "reloading the files"
)

// state is all that the slow path remembers. It is a value, which only the policy changes while the applier runs.
type state struct {
	phase phase
	// request is kept in step with the fast path's copy.
	request request
	goal    goal
	// attempt is what the action under way is about.
	attempt     attempt
	lastFailure failure
	haproxy     haproxyState
	disk        diskState
	// applied is the last config that was reported as applied.
	applied *Desired
}

// goal is the work that has been asked for.
type goal struct {
	desired *Desired
	// fresh is set if the fast path has worked on desired in this epoch.
	// Only then does reload say what is left to do.
	fresh  bool
	reload string
	// running is what HAProxy ran then, or nil.
	running *conf.Document
	// urgent is set if a backend has no lasting server until that reload.
	urgent bool
	// changedAt is when we heard of the oldest change that waits for a reload.
	changedAt time.Time
	// retry is set from a Trigger.Retry until the next attempt starts.
	retry       bool
	reloadFiles bool
	// certsChanged takes the place of Desired.CertVersion while there is no desired config.
	certsChanged bool
	// rewrite is the reason to write and load the running config again, or empty.
	rewrite string
}

type attempt struct {
	desired *Desired // nil for a write of anything but the desired config
	doc     *conf.Document
	reason  string
}

// A failure is an attempt that failed. The zero value is none.
type failure struct {
	result  Result
	desired *Desired
	retryAt time.Time
	// attempts counts the failed reloads of this very config, for giving up. failures
	// also counts those of configs that differed only in servers, for the back-off.
	attempts, failures int
}

type haproxyState struct {
	up bool
	// running is the config that it runs, or ran before it died. The files should hold it.
	running *conf.Document
	// certs is what its certificates were last compared with. certReload says why the socket was not enough for that.
	certs      certState
	certReload string

	burst   burst
	restart restart
}

// restart paces the starts of an HAProxy of ours. They come in rounds: first the
// files on disk are tried, and then the desired config.
type restart struct {
	round     roundStep
	at        time.Time // of the round
	failures  int
	startedAt time.Time
	// newsDueAt is how long the first start waits for a desired config.
	newsDueAt time.Time
}

type roundStep int

const (
	filesUntried roundStep = iota
	filesMissing
	filesFailed
)

type diskState struct {
	// holds is the config in the files, or nil if we are not sure.
	holds *conf.Document
	// unconfirmed is set from a failed reload until one succeeds. HAProxy may then run either config.
	unconfirmed bool
	retryAt     time.Time
	// gapEnd is writeGap after the last write of changed servers.
	gapEnd time.Time
}

// An input is all that has happened since the last one.
type input struct {
	now time.Time
	up  bool
	slowNews
	result
}

// slowNews is what the slow path hears from other goroutines.
type slowNews struct {
	progress     *progress
	reloadFiles  bool
	rewrite      string
	certsChanged bool
}

// result is how an action ended.
type result struct {
	failure *Outcome // nil if it succeeded
	// loaded is the config that a start or reloadFiles loaded, or nil if there was none to load.
	loaded *conf.Document
	// partlyChecked is set if a check has passed on an excerpt of the config.
	partlyChecked bool
	// certReload says why updateCerts was not enough, or is empty.
	certReload string
}

// An action is what the slow path does next.
type action interface{ phase() phase }

type (
	check struct {
		attempt
		// trusted is a config whose parts need no check, or nil.
		trusted *conf.Document
	}
	write  struct{ attempt }
	reload struct {
		attempt
		changedAt time.Time
		// isRetry keeps a failing reload from being announced again and again.
		isRetry       bool
		partlyChecked bool
	}
	report struct {
		desired *Desired
		Outcome
	}
	updateCerts struct{ running *conf.Document }
	start       struct{}
	reloadFiles struct{ reason string }
	// wait ends with the next news, or at until unless that is zero.
	wait struct {
		in    phase
		until time.Time
	}
)

func (check) phase() phase       { return checking }
func (write) phase() phase       { return writing }
func (reload) phase() phase      { return reloading }
func (updateCerts) phase() phase { return updatingCerts }
func (report) phase() phase      { return reporting }
func (start) phase() phase       { return starting }
func (reloadFiles) phase() phase { return reloadingFiles }
func (w wait) phase() phase      { return w.in }
