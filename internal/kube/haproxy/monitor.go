package haproxy

import (
	"errors"
	"fmt"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
)

// A monitor passes what the applier does on to the log, the metrics and /readyz.
type monitor struct{ env *runner.Env }

// Reloading logs no lines of the config, since a template can put any secret there.
func (monitor) Reloading(string, *conf.Document, *conf.Document) {}

func (m monitor) Changed(c apply.Change) {
	switch c.Kind {
	case apply.ServersChanged:
		for _, op := range c.Ops {
			m.env.Changed(string(op.Action), fmt.Sprintf("server %s/%s", op.Backend, op.Server.Name))
		}
	case apply.Reloaded:
		m.env.Changed("reload", "HAProxy: "+c.Reason)
	case apply.Started:
		m.env.Changed("start", "HAProxy from the last good config")
	case apply.Reconciled:
		m.env.CountChange("mend") // the released name of this action; each backend has been logged
	}
}

func (m monitor) SetServing(up bool) { m.env.SetReady(up) }

func (m monitor) SetError(_ problem.Topic, message string) { m.env.Failed(errors.New(message)) }

func (monitor) ClearError(problem.Topic, string) {}
