package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// Obey carries out a valid order, or returns an orders.Refusal. It does not wait for HAProxy.
func (l *Loop) Obey(ctx context.Context, order orders.Order) (reply orders.Reply, err error) {
	obeyed := make(chan struct{})
	select {
	case l.done <- func(context.Context) { reply, err = l.obey(order); close(obeyed) }:
		<-obeyed
		return reply, err
	case <-ctx.Done():
		return reply, ctx.Err()
	}
}

func (o *loopState) obey(order orders.Order) (orders.Reply, error) {
	next, reply, err := o.ordersAfter(order)
	if err != nil {
		return reply, err
	}
	o.Log.Infof("on an operator's order: %s", reply.Message)
	if o.setOrders(next); o.latest != nil {
		o.build(apply.Trigger{ChangedAt: time.Now()})
	}
	if reply.Shifted != "" {
		o.describeShift(&reply)
	}
	return reply, nil
}

func (o *loopState) ordersAfter(order orders.Order) (*orders.Orders, orders.Reply, error) {
	switch {
	case order.Cluster != "" && !o.follows(appid.Named(order.Cluster)):
		return nil, orders.Reply{}, orders.Refusal("the balancer has no cluster " + problem.Quote(order.Cluster) + "; `ctl status` lists them, and that of -m is main")
	case order.Verb == orders.VerbThaw:
		return o.thaw(order)
	case order.Verb == orders.VerbUndrain:
		return o.undrain(order)
	case o.running == nil:
		return nil, orders.Reply{}, orders.Refusal("the balancer has not applied a config from Marathon yet; `ctl status` says why")
	case order.Verb == orders.VerbFreeze:
		return o.freeze(order)
	case order.Verb == orders.VerbShift:
		return o.shift(order)
	}
	return o.drain(order)
}

// freeze keeps what HAProxy runs, and not a later change that waits for a reload.
func (o *loopState) freeze(order orders.Order) (*orders.Orders, orders.Reply, error) {
	until, message := time.Time{}, "frozen until `ctl thaw`"
	if order.ForSeconds > 0 {
		until = time.Now().Add(time.Duration(order.ForSeconds * float64(time.Second)))
		message = "frozen until " + until.UTC().Format(time.RFC3339)
	}
	if order.Cluster != "" {
		next := o.Orders.WithClusterFreeze(appid.Named(order.Cluster), o.running.Frozen(), until)
		return next, orders.Reply{Message: "the cluster " + order.Cluster + " is " + message}, nil
	}
	return o.Orders.WithFreeze(o.running.Frozen(), until), orders.Reply{Message: message}, nil
}

func (o *loopState) thaw(order orders.Order) (*orders.Orders, orders.Reply, error) {
	switch cluster := appid.Named(order.Cluster); {
	case order.Cluster == "" && o.Orders.Summary().Freezes() > 0:
		return o.Orders.WithoutFreeze(), orders.Reply{Message: "thawed"}, nil
	case order.Cluster == "" || !o.Orders.Freezes(cluster):
		return o.Orders, orders.Reply{Message: "was not frozen"}, nil
	case o.Orders.Frozen():
		return nil, orders.Reply{}, orders.Refusal("all clusters are frozen as one; thaw them without --cluster-name")
	default:
		return o.Orders.WithoutClusterFreeze(cluster), orders.Reply{Message: "the cluster " + order.Cluster + " is thawed"}, nil
	}
}

func (o *loopState) drain(order orders.Order) (*orders.Orders, orders.Reply, error) {
	next, err := o.Orders.WithDrain(order, o.sourceApps())
	effect := o.latest.Draining(order.Names)
	if err == nil && len(effect.Emptied) > 0 && !order.Force {
		err = orders.Refusal("that leaves no task in service for " + someOf(effect.Emptied) + "; start another task first, or add --force")
	}
	message := fmt.Sprintf("draining %s; served tasks: %d", targetsOf(order), effect.Tasks)
	return next, orders.Reply{Message: message, Servers: effect.Servers}, err
}

func (o *loopState) undrain(order orders.Order) (*orders.Orders, orders.Reply, error) {
	next, drained := o.Orders.WithoutDrain(order)
	message := "no longer draining " + targetsOf(order)
	if drained == 0 {
		message = "was not draining " + targetsOf(order)
	}
	for _, app := range o.sourceApps() {
		for _, task := range app.Tasks {
			if order.Names(task) && next.Drains(task) {
				message += fmt.Sprintf("; task %s stays drained by another order", task.ID)
			}
		}
	}
	return next, orders.Reply{Message: message}, nil
}

func targetsOf(order orders.Order) string { return someOf(slices.Concat(order.Tasks, order.Agents)) }

func someOf(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// endOrders drops the orders that have run their course.
func (o *loopState) endOrders() {
	if o.Orders == nil {
		return
	}
	next := o.Orders.Current(o.sourceApps(), time.Now())
	if next.Summary().Freezes() < o.Orders.Summary().Freezes() {
		o.Log.Info("thawed, since the time of the freeze is up")
	}
	o.setOrders(next)
}

func (o *loopState) setOrders(next *orders.Orders) {
	if next == o.Orders {
		return
	}
	o.Orders = next
	if o.announceOrders(); o.KeepOrders != nil {
		o.KeepOrders(next)
	}
}

func (o *loopState) announceOrders() {
	o.Monitor.SetOrders(o.Orders)
	for _, source := range o.sources {
		source.SetFrozen(o.Orders.Freezes(source.Name()))
	}
}
