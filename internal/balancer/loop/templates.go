package loop

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/logging"
	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/internal/proxy/apply"
	"github.com/marathonlb/marathon-lb/templates"
)

// rereadTemplates takes the templates as they are now, unless they would make the config
// worse. The work is done beside the loop, since it renders every app anew.
func (o *loopState) rereadTemplates(ctx context.Context) {
	if o.ReadPipeline == nil {
		return
	}
	o.templateReads++
	read, number, check := o.ReadPipeline, o.templateReads, o.Check
	inUse, input, current := o.Pipeline.Templates, o.input(), o.latest
	o.search(ctx, func() func(context.Context) {
		var builder *pipeline.Builder // nil if the templates are the same
		options, err := read()
		if err == nil && !reflect.DeepEqual(options.Templates, inUse) {
			builder, err = tryTemplates(ctx, options, check, input, current)
		}
		return func(ctx context.Context) {
			switch {
			case number != o.templateReads || ctx.Err() != nil: // a later read decides
			case err != nil || builder == nil:
				o.Monitor.SetTemplateError(err)
			default:
				o.Monitor.SetTemplateError(nil)
				o.Pipeline, o.builder = options, builder
				o.build(apply.Trigger{})
				o.startRecheck(ctx)
			}
		}
	})
}

// tryTemplates returns a builder with new templates, which has built the input already.
func tryTemplates(ctx context.Context, options pipeline.Options, check apply.Check, input pipeline.Input, current *pipeline.Result) (*pipeline.Builder, error) {
	builder, inUse := pipeline.New(options), current.Options().Templates
	next := builder.Build(input)
	if bytes.Equal(next.Config.Document.Bytes(), current.Config.Document.Bytes()) {
		return builder, nil
	}
	fault, err := faultIn(ctx, next, inUse, check)
	if err != nil || fault == nil {
		return builder, err
	}
	// If the config is refused with the old templates too, there is nothing to keep.
	if oldFault, err := faultIn(ctx, current, inUse, check); err == nil && oldFault != nil {
		return builder, nil
	}
	return nil, fault
}

// faultIn says why a build cannot be loaded, and which of the operator's templates wrote the line.
func faultIn(ctx context.Context, build *pipeline.Result, inUse *templates.Set, check apply.Check) (fault, err error) {
	if build.Config.Fault != nil || check == nil {
		return build.Config.Fault, nil
	}
	alerts, err := check(ctx, build.Config.Document)
	if len(alerts) == 0 {
		return nil, err
	}
	set := build.Options().Templates
	if line, origin, _ := build.Config.Document.Line(alerts[0].Line); origin.Template != "" && set.Get(origin.Template).Overridden() {
		return fmt.Errorf("HAProxy refuses the template HAPROXY_%s: %s; the line is %s",
			origin.Template, alerts[0].Text, problem.Quote(logging.RedactConfig(strings.TrimSpace(line)))), nil
	}
	var changed []string
	for _, info := range templates.All() {
		if set.Get(info.Name).String() != inUse.Get(info.Name).String() {
			changed = append(changed, "HAPROXY_"+info.Name)
		}
	}
	return fmt.Errorf("HAProxy refuses the config with the new %s: %s", strings.Join(changed, " and "), alerts[0].Text), nil
}
