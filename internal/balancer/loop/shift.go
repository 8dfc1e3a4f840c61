package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

func (o *loopState) shift(order orders.Order) (*orders.Orders, orders.Reply, error) {
	cluster, id := appid.Split(order.App)
	id = appid.In(cluster, "/"+strings.Trim(id, "/"))
	_, isShifted := o.Orders.ShiftsByApp()[id]
	switch {
	case order.Reset && isShifted:
		return o.Orders.WithShift(id, nil), orders.Reply{Message: id + " goes by its label again", Shifted: id}, nil
	case !o.latest.AsksForShare(id):
		return nil, orders.Reply{}, orders.Refusal(o.whyNoShift(id))
	case order.Reset:
		return o.Orders, orders.Reply{Message: id + " was not shifted", Shifted: id}, nil
	}
	if route, left := o.latest.RoomForShare(id); *order.Percent > left {
		return nil, orders.Reply{}, orders.Refusal(fmt.Sprintf("the other shares leave only %v%% of %s; lower one of them first", left, problem.Quote(route)))
	}
	return o.Orders.WithShift(id, order.Percent), orders.Reply{Message: fmt.Sprintf("shifted %s to %v%%", id, *order.Percent), Shifted: id}, nil
}

func (o *loopState) whyNoShift(id string) string {
	if o.latest.App(id) == nil {
		for _, app := range o.latest.Apps {
			if slices.ContainsFunc(app.Sources, func(colour *labels.App) bool { return colour.Definition.ID == id }) {
				return id + " is a colour, so shift its deployment group " + app.Definition.ID
			}
		}
		return "there is no app " + problem.Quote(id) + "; the status page lists their ids"
	}
	why := id + " has no HAPROXY_{n}_TRAFFIC_PERCENT; "
	if others := o.latest.SharersWith(id); len(others) > 0 {
		return why + "it gets what the others leave, so shift " + someOf(others)
	}
	return why + "deploy it with that label, which can be 0"
}

// describeShift adds what a shift has led to, once that is built.
func (o *loopState) describeShift(reply *orders.Reply) {
	if reply.Splits = o.latest.SplitsOf(reply.Shifted); len(reply.Splits) > 0 {
		reply.Message += "; " + o.latest.Describe(reply.Splits[0])
	} else {
		reply.Message += "; it shares no route now"
	}
	for _, p := range o.latest.Config.Problems {
		if p.App == reply.Shifted && strings.HasSuffix(p.Label, pipeline.ShareLabel) {
			reply.Message += ": " + p.Message
			return
		}
	}
}

// endShifts drops the shift of an app that has gone, or has lost its label. Otherwise the
// next canary of that name would start with the last one's share.
func (o *loopState) endShifts(before, now *pipeline.Result) {
	for id := range o.Orders.ShiftsByApp() {
		if before != nil && before.AsksForShare(id) && !now.AsksForShare(id) && !o.latest.AsksForShare(id) {
			o.Log.Infof("the shift of %s has ended, since the app or its label is gone", id)
			o.setOrders(o.Orders.WithShift(id, nil))
		}
	}
}
