package balancer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/marathonlb/marathon-lb/internal/balancer/loop"
	"github.com/marathonlb/marathon-lb/internal/balancer/pipeline"
	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/marathonapi"
	"github.com/marathonlb/marathon-lb/internal/proxy/files"
	"github.com/marathonlb/marathon-lb/internal/source"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// A Cluster is one Marathon, or something that answers like one.
type Cluster struct {
	// Name is empty for the main cluster.
	Name        string
	Hosts       []string
	CACert      string
	Insecure    bool
	Credentials marathonapi.Credentials
}

// A cluster has a client of its own, so no credential can reach another.
type cluster struct {
	name   string
	client source.Marathon
	log    logrus.FieldLogger
}

// connect returns the main cluster, if there is one, and then the others. It makes no request.
func (s *Settings) connect(log logrus.FieldLogger) (clusters []cluster, err error) {
	all := s.Clusters
	if len(s.Marathon) > 0 {
		all = slices.Concat([]Cluster{{Hosts: s.Marathon, CACert: s.Auth.CACert, Insecure: s.Auth.Insecure, Credentials: s.Credentials}}, all)
	}
	for _, settings := range all {
		c := cluster{name: settings.Name, log: log}
		client, err := marathon.NewClient(marathon.Options{
			Hosts: settings.Hosts, MaxBackoff: s.MaxBackoff, CACert: settings.CACert, Insecure: settings.Insecure,
			User: settings.Credentials.User, Password: settings.Credentials.Password, DCOSCredential: settings.Credentials.DCOSCredential,
		})
		if err != nil {
			return nil, c.about(err)
		}
		if c.client = source.Named(c.name, client); c.name != "" {
			c.log = log.WithField("cluster", c.name)
		}
		clusters = append(clusters, c)
	}
	return clusters, nil
}

// about names the cluster in an error.
func (c cluster) about(err error) error {
	if err == nil || c.name == "" || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(marathonapi.AboutCluster(c.name, err.Error()))
}

func (b *balancer) hosts() string {
	hosts := make([]string, len(b.clusters))
	for i, c := range b.clusters {
		hosts[i] = strings.TrimPrefix(c.name+"="+c.client.Host(), "=")
	}
	return strings.Join(hosts, " and ")
}

// sourceOptions takes the config of an earlier run. That and the store may be nil.
func (b *balancer) sourceOptions(c cluster, store *files.Store, earlier *conf.Document) source.Options {
	inherited := pipeline.ReadInherited(earlier, c.name)
	o := source.Options{
		Name: c.name, Marathon: c.client, Several: len(b.clusters) > 1, Lookup: b.sys.Lookup, State: b.stateOptions(b.pipeline),
		PollInterval: b.PollInterval, Serving: inherited.Serving, Unlisted: inherited.Unlisted, RemovalDelay: b.RemovalDelay,
		DoubtFor: b.sys.Waits.Doubt, Log: c.log,
	}
	o.State.LastAddress, o.State.AddressLifetime = inherited.Address, b.sys.Waits.AddressLifetime
	if store != nil {
		file := store.Record("apps.json")
		if c.name != "" {
			file = store.Record("apps-" + c.name + ".json")
		}
		o.Saved = &source.SavedApps{Read: file.Read, Write: file.Write, InConfig: inherited.Serves, Outdated: earlier != nil && hasControlBackend(earlier) && !inherited.Serving}
	}
	return o
}

func (b *balancer) newSources(store *files.Store, earlier *conf.Document) (sources []loop.Source) {
	for _, c := range b.clusters {
		o := b.sourceOptions(c, store, earlier)
		o.Monitor = b.tracker.AddSource(c.name)
		o.BeforeMassRemoval = func() {
			if err := store.ArchiveBeforeRemoval(); err != nil {
				b.log.Warn(err.Error())
			}
		}
		sources = append(sources, source.New(o))
	}
	return sources
}

// askAll asks the clusters side by side.
func askAll(clusters []cluster, ask func(cluster) (source.Snapshot, error)) ([]source.Snapshot, []error) {
	snapshots, errs := make([]source.Snapshot, len(clusters)), make([]error, len(clusters))
	var running sync.WaitGroup
	for i, c := range clusters {
		running.Go(func() {
			snapshot, err := ask(c)
			snapshots[i], errs[i] = snapshot, c.about(err)
		})
	}
	running.Wait()
	return snapshots, errs
}

// fetchAll fails if any cluster does, since the apps of one can change what becomes of another's.
func fetchAll(ctx context.Context, clusters []cluster, options func(cluster) source.Options) ([]*labels.App, error) {
	snapshots, errs := askAll(clusters, func(c cluster) (source.Snapshot, error) {
		apps, err := source.FetchOnce(ctx, options(c))
		return source.Snapshot{Apps: apps}, err
	})
	return new(source.Union).Apps(snapshots), errors.Join(errs...)
}

// fetchForSync goes on with the saved apps of the clusters that are down, if another is up.
func (b *balancer) fetchForSync(ctx context.Context, store *files.Store, earlier *conf.Document) (apps []*labels.App, down, err error) {
	options := func(c cluster) source.Options { return b.sourceOptions(c, store, earlier) }
	if len(b.clusters) == 1 {
		apps, err = fetchAll(ctx, b.clusters, options)
		return apps, nil, err
	}
	snapshots, errs := askAll(b.clusters, func(c cluster) (source.Snapshot, error) { return source.SyncOnce(ctx, options(c)) })
	usable := slices.Contains(errs, nil) && ctx.Err() == nil
	for i, snapshot := range snapshots {
		usable = usable && (errs[i] == nil || snapshot.Restored)
	}
	if !usable {
		return nil, nil, errors.Join(append(errs, ctx.Err())...)
	}
	return new(source.Union).Apps(snapshots), errors.Join(errs...), nil
}
