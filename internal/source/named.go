package source

import (
	"context"
	"time"

	"github.com/marathonlb/marathon-lb/internal/appid"
	"github.com/marathonlb/marathon-lb/marathon"
)

// Named returns a Marathon whose ids all have a cluster's name in front. No other part
// of a source has to know of the name, and no answer can pass for another cluster's.
func Named(cluster string, m Marathon) Marathon {
	if cluster == "" {
		return m
	}
	return named{m, cluster}
}

type named struct {
	inner   Marathon
	cluster string
}

func (n named) Host() string { return n.inner.Host() }

func (n named) Apps(ctx context.Context) ([]marathon.App, error) { return n.all(n.inner.Apps(ctx)) }

func (n named) Pods(ctx context.Context) ([]marathon.App, error) { return n.all(n.inner.Pods(ctx)) }

func (n named) App(ctx context.Context, id string) (marathon.App, error) {
	_, id = appid.Split(id)
	return n.one(n.inner.App(ctx, id))
}

func (n named) Version(ctx context.Context, of *marathon.App, version time.Time) (marathon.App, error) {
	there := *of
	_, there.ID = appid.Split(of.ID)
	return n.one(n.inner.Version(ctx, &there, version))
}

func (n named) AppsInCurrentStep(ctx context.Context) ([]string, error) {
	ids, err := n.inner.AppsInCurrentStep(ctx)
	for i := range ids {
		ids[i] = appid.In(n.cluster, ids[i])
	}
	return ids, err
}

func (n named) Follow(ctx context.Context, handle func(marathon.Event)) {
	n.inner.Follow(ctx, func(e marathon.Event) {
		if e.AppID != "" {
			e.AppID = appid.In(n.cluster, e.AppID)
		}
		handle(e)
	})
}

func (n named) one(app marathon.App, err error) (marathon.App, error) {
	app.ID = appid.In(n.cluster, app.ID)
	return app, err
}

func (n named) all(apps []marathon.App, err error) ([]marathon.App, error) {
	for i := range apps {
		apps[i].ID = appid.In(n.cluster, apps[i].ID)
	}
	return apps, err
}
