package labels

import (
	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// warnOfIneffective reports the labels that parse but have no effect.
func (d *draft) warnOfIneffective(inUse []label) {
	d.key = d.Label("PORT")
	if d.Port == 0 && d.PortName == "" && !problem.Fatal(d.problems) {
		if d.app.Pod && appid.IsMain(d.AppID) && (len(inUse) > 0 || d.Index == 0) {
			d.warn("a pod has no service ports, so this endpoint is not exposed; give it one with this label")
		}
		return
	}
	for _, l := range inUse {
		d.key = d.Label(l.Name)
		value := problem.Quote(trim(d.app.Labels[d.key]))
		switch {
		case l.needs == needsHTTP && d.Passthrough:
			d.warn(value + " does nothing with " + d.Label("SSL_PASSTHROUGH") + ", since the balancer sees no request; remove one of the two")
		case l.needs == needsHTTP && d.Mode != HTTP:
			d.warn(value + " does nothing in tcp mode; set " + d.Label("MODE") + " to http")
		case l.needs == needsVHost && len(d.VHosts) == 0:
			d.warn(value + " does nothing without a vhost; set " + d.Label("VHOST"))
		}
	}
}
