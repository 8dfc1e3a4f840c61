package status

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
)

var (
	frozen  = gauge("frozen", "1 while an operator has frozen the apps of any cluster.")
	drained = gauge("drained", "Tasks and agents that an operator has drained.", "kind")
)

// SetOrders posts the orders that stand.
func (t *Tracker) SetOrders(standing *orders.Orders) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.orders = standing.Summary()
}

func collectOrders(out chan<- prometheus.Metric, s orders.Summary) {
	out <- prometheus.MustNewConstMetric(frozen, prometheus.GaugeValue, one(s.Freezes() > 0))
	out <- prometheus.MustNewConstMetric(drained, prometheus.GaugeValue, float64(len(s.DrainedTasks)), "task")
	out <- prometheus.MustNewConstMetric(drained, prometheus.GaugeValue, float64(len(s.DrainedAgents)), "agent")
}
