// Package deploy runs a blue/green or canary deployment. It creates the new
// colour, and kills the old one's tasks as the balancers drain them.
//
// All state lives in Marathon. Each step is chosen from a fresh poll of
// Marathon and the balancers, so a run that was interrupted anywhere can be
// resumed.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/schedule"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Options say what to deploy, where, and how fast.
type Options struct {
	// Definition is the app's JSON.
	Definition []byte
	Marathon   marathon.Options
	// Balancers are URLs of stats ports. Every address of a URL's host is a balancer.
	Balancers []string
	// ClusterName is the name of the balancers' --cluster for this Marathon, and empty if it is their -m.
	ClusterName string

	// Check returns the problems that a balancer would have with an app's JSON. An error
	// among them stops Run before it creates that app, unless the old colour has it too.
	// If Check is nil, Run only warns of mistakes in labels.
	Check func(ctx context.Context, definition []byte) ([]problem.Problem, error)

	// StepDelay is the time between two polls.
	StepDelay time.Duration
	// MaxWait bounds each wait: for health, for draining, for a lock and for an answer.
	// Balancers get a tenth of it to refuse labels that have changed.
	MaxWait time.Duration
	// InitialInstances is how many tasks the new colour starts with.
	InitialInstances int
	// LinearIncrease is how many tasks each step adds. If it is 0, each step
	// grows the new colour by half.
	LinearIncrease int
	// NewInstances, if not 0, is the size of a canary: the old colour keeps the rest.
	NewInstances int

	// Resume continues a deployment that is under way. A canary stops at its
	// size.
	Resume bool
	// CompleteCurrent finishes such a deployment, and CompletePrevious rolls it
	// back.
	CompleteCurrent, CompletePrevious bool
	// RollbackOnFailure rolls back if the new colour is not healthy within MaxWait.
	RollbackOnFailure bool
	// DryRun asks nothing and changes nothing.
	DryRun bool

	// Force goes ahead without asking. Otherwise Confirm is asked before each
	// create, kill and delete; if it is nil, Run refuses to change anything.
	Force   bool
	Confirm func(ctx context.Context, question string) bool
	// PreKillHook is a program that runs before tasks are killed, with three JSON
	// arguments: their app, their ids and the other colour. If it fails, Run stops.
	PreKillHook string

	// Stdout gets the new colour's definition, HookOutput what the hook prints, and
	// Log the progress. Each may be nil.
	Stdout, HookOutput io.Writer
	Log                logrus.FieldLogger
	// Command is the user's command line without --resume or --complete-…. Errors
	// use it to show how to continue.
	Command string
	// LookupHost resolves the names of balancers and agents. If it is nil, the system does.
	LookupHost func(ctx context.Context, host string) ([]netip.Addr, error)
}

// minStepDelay keeps a delay of 0 from flooding Marathon.
const minStepDelay = 10 * time.Millisecond

func (o Options) withDefaults() Options {
	o.StepDelay = max(o.StepDelay, minStepDelay)
	o.Command = cmp.Or(o.Command, "marathon-lb zdd …")
	if o.Stdout == nil {
		o.Stdout = io.Discard
	}
	if o.Log == nil {
		o.Log = &logrus.Logger{Out: io.Discard}
	}
	if o.LookupHost == nil {
		o.LookupHost = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	return o
}

// Run deploys the definition, and returns when it is done or cannot go on.
//
// Its error has a method ExitStatus() int: 1 declined; 3 nothing to complete;
// 4 a field is missing; 5 a balancer is unreachable; 6 a read from Marathon
// failed; 7 a create, 8 a delete or 9 a scale failed; 2 anything else.
func Run(ctx context.Context, o Options) error {
	r, err := newRun(o.withDefaults())
	if err == nil {
		err = r.start(ctx)
	}
	if err == nil {
		return nil
	}
	return failure{statusOf(err), err}
}

// A run is one call of Run.
type run struct {
	Options
	definition *definition
	cluster    *cluster
	balancers  *balancers
	// before is what the balancers reported at the start, if they had the earlier colour's labels.
	before []report
	// quoted holds the balancers' problems that have been logged.
	quoted map[problem.Problem]bool
}

func newRun(o Options) (r *run, err error) {
	if o.CompleteCurrent && o.CompletePrevious {
		return nil, errors.New("--complete-cur and --complete-prev contradict each other; give one of them")
	}
	r = &run{Options: o, quoted: map[problem.Problem]bool{}}
	if r.definition, err = parseDefinition(o.Definition); err != nil {
		return nil, fmt.Errorf("read the definition: %w", err)
	}
	if r.cluster, err = newCluster(o, r.definition.group()); err != nil {
		return nil, err
	}
	r.balancers, err = newBalancers(o, r.definition.group())
	return r, err
}

func (r *run) start(ctx context.Context) error {
	apps, err := r.cluster.colours(ctx)
	switch {
	case err != nil:
		return interruptedOr(ctx, err)
	case len(apps) > 2:
		return fmt.Errorf("the group has %d apps (%s) and a deployment has two; delete those that are left over", len(apps), ids(apps))
	case len(apps) == 2:
		return r.resume(ctx, apps[0], apps[1])
	case r.CompleteCurrent || r.CompletePrevious:
		return failf(statusNothingToComplete, "no deployment of %s is under way, so there is none to complete or roll back", r.cluster.group)
	case len(apps) == 1:
		return r.begin(ctx, &apps[0])
	}
	return r.begin(ctx, nil)
}

// begin creates the next colour and swaps it in for old, which is nil in a first deployment.
func (r *run) begin(ctx context.Context, old *app) error {
	fresh, err := r.definition.nextColour(old, r.Options, time.Now())
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(r.Stdout, "%s\n", fresh.raw); err != nil {
		return err
	}
	if !r.DryRun {
		if err := r.preflight(ctx, old != nil); err != nil {
			return interruptedOr(ctx, err)
		}
	}
	if err := r.check(ctx, fresh, old); err != nil || r.DryRun {
		return interruptedOr(ctx, err)
	}
	if err := r.ask(ctx, fmt.Sprintf("Create %s with %s?", fresh.id(), tasks(fresh.instances()))); err != nil {
		return err
	}
	if err := r.create(ctx, fresh, old); err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w, and %s may have been created\n%s", errInterrupted, fresh.id(), r.hint("go on", "--resume"))
	} else if err != nil {
		return err
	}
	r.Log.Infof("created %s with %s", fresh.id(), tasks(fresh.instances()))
	if old == nil {
		return nil
	}
	return r.swapOrRollBack(ctx, *old, fresh)
}

func (r *run) resume(ctx context.Context, earlier, later app) error {
	if !r.Resume && !r.CompleteCurrent && !r.CompletePrevious {
		return fmt.Errorf("a deployment from %s to %s is under way\n%s\n%s\n%s", earlier.id(), later.id(),
			r.hint("go on", "--resume"), r.hint("finish a canary", "--complete-cur"), r.hint("roll back", "--complete-prev"))
	}
	if err := r.preflight(ctx, true); err != nil {
		return interruptedOr(ctx, err)
	}
	if newView(later, &earlier, nil).flipped {
		r.before = nil
	}
	return r.swapOrRollBack(ctx, earlier, later)
}

// preflight finds what would stop a deployment halfway, before anything is changed.
func (r *run) preflight(ctx context.Context, swaps bool) (err error) {
	if !r.DryRun && !r.Force && r.Confirm == nil {
		return errors.New("there is no terminal to ask on; add --force to go ahead without questions")
	}
	if !swaps {
		return nil
	}
	if err := r.findHook(); err != nil {
		return err
	}
	r.before, err = r.readBalancers(ctx)
	return err
}

// readBalancers asks every balancer, and logs each of their problems with the group once.
func (r *run) readBalancers(ctx context.Context) ([]report, error) {
	reports, err := r.balancers.read(ctx)
	for _, report := range reports {
		for _, p := range report.problems() {
			if !r.quoted[p] {
				r.quoted[p] = true
				r.Log.Warn(report.quote(p))
			}
		}
	}
	return reports, err
}

// swapOrRollBack swaps the colours in the direction that the options ask for.
func (r *run) swapOrRollBack(ctx context.Context, earlier, later app) error {
	if r.CompletePrevious {
		return r.rollBack(ctx, earlier, later)
	}
	err := r.swap(ctx, forward(earlier, later, r.Options))
	// Refused labels are in use at this point, so stopping would leave the app one restart from an outage.
	if errors.Is(err, errRefused) || errors.Is(err, errUnhealthy) && r.RollbackOnFailure {
		r.Log.Errorf("%v; rolling back", err)
		if undoErr := r.rollBack(ctx, earlier, later); undoErr != nil {
			return fmt.Errorf("%w; then the rollback stopped: %w", err, undoErr)
		}
		return fmt.Errorf("%w; rolled back to %s", err, earlier.id())
	}
	if err == nil {
		return nil
	}
	flag := "--resume"
	if r.CompleteCurrent {
		flag = "--complete-cur"
	}
	return fmt.Errorf("%w\n%s\n%s", err, r.hint("go on", flag), r.hint("roll back", "--complete-prev"))
}

func (r *run) rollBack(ctx context.Context, earlier, later app) error {
	p := backward(earlier, later, r.Options)
	if before := later.count(labels.DeploymentTargetInstances, p.goal); before != p.goal {
		r.Log.Warnf("%s goes back to %s, which is its own target, though it had %d before this deployment", earlier.id(), tasks(p.goal), before)
	}
	if err := r.swap(ctx, p); err != nil {
		return fmt.Errorf("%w\n%s", err, r.hint("go on rolling back", "--complete-prev"))
	}
	return nil
}

func (r *run) hint(purpose, flag string) string {
	return fmt.Sprintf("To %s: %s %s", purpose, r.Command, flag)
}

func (r *run) ask(ctx context.Context, question string) error {
	if r.Force || r.Confirm(ctx, question) {
		return nil
	}
	return interruptedOr(ctx, failf(statusDeclined, "declined"))
}

// create posts the app. After a failure it posts again only once a poll has
// shown that the app does not exist.
func (r *run) create(ctx context.Context, fresh app, old *app) error {
	deadline, logger := time.Now().Add(r.MaxWait), progress{log: r.Log}
	for {
		createErr := r.cluster.create(ctx, fresh)
		if createErr == nil || !isTemporary(createErr) && !isTaken(createErr) {
			return createErr
		}
		logger.warn(createErr.Error() + "; retrying")
		apps, err := r.pollAfterFailure(ctx, deadline)
		if err != nil {
			return fmt.Errorf("%w; then: %w", createErr, err)
		}
		switch {
		case find(apps, fresh) != nil:
			return nil
		case len(apps) > 1 || len(apps) == 1 && (old == nil || find(apps, *old) == nil):
			return fmt.Errorf("someone else has begun a deployment: the group has %s", ids(apps))
		case isTaken(createErr):
			return fmt.Errorf("%w; that app is not in the group, so delete it or deploy under another id", createErr)
		case time.Now().After(deadline):
			return createErr
		}
	}
}

// pollAfterFailure waits a moment after a failed write, and then for Marathon to answer.
func (r *run) pollAfterFailure(ctx context.Context, deadline time.Time) ([]app, error) {
	for {
		if err := schedule.Sleep(ctx, r.StepDelay); err != nil {
			return nil, err
		}
		if apps, err := r.cluster.colours(ctx); err == nil || !isTemporary(err) || time.Now().After(deadline) {
			return apps, err
		}
	}
}

func ids(apps []app) string {
	list := make([]string, len(apps))
	for i, a := range apps {
		list[i] = a.id()
	}
	return strings.Join(list, ", ")
}

func tasks(n int) string {
	if n == 1 {
		return "1 task"
	}
	return fmt.Sprintf("%d tasks", n)
}
