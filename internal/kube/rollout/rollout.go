// Package rollout restarts Deployments when the data of a ConfigMap or Secret
// that they use changes.
//
// An annotation on each Deployment records the data that its pods were started
// with. It is set in the same write that restarts them. So one change causes
// one restart, even if the controller itself restarts in between.
package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
	"github.com/marathonlb/marathon-lb/internal/logging"
)

const (
	stampAnnotation      = "configmaster/last.update"
	recordAnnotation     = "configmaster/sources"
	recordTimeAnnotation = "configmaster/sources.time"
	ignoreAnnotation     = "configmaster/ignore"

	passTimeout = 30 * time.Second
)

// Options configure the controller.
type Options struct {
	Namespace string
	Delay     time.Duration // the quiet time before a restart
}

// optsOut takes any value but "false" as a yes: whoever wrote it wants no restart.
func optsOut(annotations map[string]string) bool {
	value, set := annotations[ignoreAnnotation]
	return set && value != "false"
}

type controller struct {
	namespace           string
	env                 *runner.Env
	queue               *runner.Queue
	deployments         *cluster.Cache[deployment]
	history             history
	configMaps, secrets *cluster.Cache[content]
	debouncer           debouncer // the one worker owns it
	warned              logging.Once[string]
}

// Run is a runner.Controller.
func (o Options) Run(ctx context.Context, env *runner.Env) error {
	c := &controller{namespace: o.Namespace, env: env, queue: env.NewQueue(), debouncer: debouncer{o.Delay, map[string]countdown{}}}
	defer c.queue.Close()
	c.history.latest = map[string]deployment{}
	api, here := env.Cluster, cluster.Query{Namespace: o.Namespace}
	c.deployments = cluster.NewCache(cluster.Typed(api.Apps, "deployments", &appsv1.Deployment{}, here),
		deploymentOf, func(key string, _, after deployment) {
			c.history.add(key, after)
			c.queue.Add(key)
		})
	c.configMaps = cluster.NewCache(cluster.Typed(api.Core, "configmaps", &corev1.ConfigMap{}, here), configMapContent, c.wakeUsers(configMap))
	c.secrets = cluster.NewCache(cluster.Typed(api.Core, "secrets", &corev1.Secret{}, here), secretContent, c.wakeUsers(secret))

	defer env.Start(ctx, c.deployments, c.configMaps, c.secrets)()
	if err := env.WaitForSync(ctx, c.deployments, c.configMaps, c.secrets); err != nil {
		return err
	}
	env.SetReady(true)
	return c.queue.Run(ctx, 1, c.reconcile)
}

func (c *controller) wakeUsers(kind func(name string) source) func(string, content, content) {
	return func(key string, before, after content) {
		if before.digest == after.digest {
			return
		}
		changed := kind(strings.TrimPrefix(key, c.namespace+"/"))
		for _, d := range c.deployments.List(c.namespace) {
			if _, used := d.uses[changed]; used {
				c.queue.Add(c.namespace + "/" + d.name)
			}
		}
	}
}

func (c *controller) lookup(s source) (content, bool) {
	_, name, _ := strings.Cut(string(s), "/")
	if s == secret(name) {
		return c.secrets.Get(c.namespace + "/" + name)
	}
	return c.configMaps.Get(c.namespace + "/" + name)
}

// assess returns a Deployment's up-to-date record, and what calls for a restart.
func (c *controller) assess(ctx context.Context, d deployment) (now record, causes []source, err error) {
	if d.record == nil && len(d.uses) > 0 {
		if d.record, err = c.recoverRecord(ctx, d); err != nil {
			return nil, nil, err
		}
	}
	now, changed := d.record.compare(d.uses, c.lookup)
	for _, s := range changed {
		data, _ := c.lookup(s)
		if old, ok := c.replacedSince(ctx, d, data); ok {
			now[podsOf(old)] = outdated
		} else {
			causes = append(causes, s)
		}
	}
	// A rollout was taken back before its end, so the pods that it had yet to replace stay.
	takenBack := d.record[podsOf(d.template)] == outdated
	if takenBack {
		causes = append(causes, podsOf(d.template))
	}
	if takenBack || !d.rolledOut {
		now.keepOutdated(d.record)
	}
	return now, causes, nil
}

func (c *controller) reconcile(ctx context.Context, key string) error {
	d, exists := c.history.get(key)
	if !exists || d.ignored {
		c.debouncer.forget(key)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	now, changed, err := c.assess(ctx, d)
	if err != nil {
		return err
	}
	restart := len(changed) > 0
	if restart {
		now[podsOf(d.template)] = outdated
	} else {
		c.debouncer.forget(key)
	}
	if !restart && maps.Equal(now, d.stored) {
		return nil
	}
	if restart && !c.env.Dry {
		if wait := c.debouncer.remaining(key, now.String(), time.Now()); wait > 0 {
			c.queue.AddAfter(key, wait)
			return nil
		}
	}
	switch err := c.patch(ctx, d, now, restart); {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		c.env.Log.Debugf("deployment %s has changed; its event will queue it again", key)
	case err != nil:
		return fmt.Errorf("patch deployment %s: %w", key, err)
	case restart:
		c.debouncer.forget(key)
		c.env.Changed("restart", fmt.Sprintf("deployment %s for %v", key, changed))
	default:
		c.env.Changed("record", "the sources of deployment "+key)
	}
	return nil
}

type (
	patch struct {
		Metadata metadata   `json:"metadata"`
		Spec     *patchSpec `json:"spec,omitempty"`
	}
	patchSpec struct {
		Template patch `json:"template"`
	}
	metadata struct {
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Annotations     map[string]string `json:"annotations"`
	}
)

// patch includes the resource version that the decision was based on. So a
// stale cache, which has not yet seen one restart, cannot cause a second.
func (c *controller) patch(ctx context.Context, d deployment, r record, restart bool) error {
	if c.env.Dry {
		return nil
	}
	stamp := time.Now().UTC().Format(time.RFC3339Nano)
	p := patch{Metadata: metadata{d.version, map[string]string{recordAnnotation: r.String(), recordTimeAnnotation: stamp}}}
	if restart {
		p.Metadata.Annotations[stampAnnotation] = stamp
		p.Spec = &patchSpec{patch{Metadata: metadata{Annotations: map[string]string{stampAnnotation: stamp}}}}
	}
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return c.env.Cluster.Apps.Patch(types.MergePatchType).Namespace(c.namespace).Resource("deployments").Name(d.name).Body(body).Do(ctx).Error()
}
