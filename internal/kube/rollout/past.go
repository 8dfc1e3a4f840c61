package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// replacedSince returns the template that all pods had when the data was written, if
// the Deployment has got another one since. All new pods then have that data.
//
// It reads the Deployment as of the data's revision, which etcd keeps for some minutes.
// Times will not do: they are whole seconds, and managedFields gets none for a removed key.
func (c *controller) replacedSince(ctx context.Context, d deployment, data content) (template digest, ok bool) {
	if !data.precedes(d.version) {
		return "", false
	}
	var list appsv1.DeploymentList
	err := c.env.Cluster.Apps.Get().Namespace(c.namespace).Resource("deployments").VersionedParams(&metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", d.name).String(),
		ResourceVersion: data.version, ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	}, metav1.ParameterCodec).Do(ctx).Into(&list)
	if err != nil {
		c.env.Log.Debugf("cannot tell whether the pods of deployment %s/%s have the new data: %v", c.namespace, d.name, err)
	}
	if err != nil || len(list.Items) == 0 {
		return "", false
	}
	then := deploymentOf(&list.Items[0])
	// In the middle of a rollout, the new template may be that of pods which already ran.
	return then.template, then.uid == d.uid && then.rolledOut && then.template != d.template
}

// recoverRecord returns the record that a Deployment had before a `kubectl replace`
// that we did not see, or nil. Kubernetes copies a Deployment's annotations to its
// current ReplicaSet, and never removes them there.
func (c *controller) recoverRecord(ctx context.Context, d deployment) (record, error) {
	var list appsv1.ReplicaSetList
	err := c.env.Cluster.Apps.Get().Namespace(c.namespace).Resource("replicasets").
		VersionedParams(&metav1.ListOptions{LabelSelector: d.selector}, metav1.ParameterCodec).Do(ctx).Into(&list)
	if apierrors.IsForbidden(err) { // the first release's role does not allow it
		if c.warned.IsNew("replicasets") {
			c.env.Log.Warn("a `kubectl replace` while kube-sync is down can lose a restart: allow it to list replicasets")
		}
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("list the replicasets of deployment %s/%s: %w", c.namespace, d.name, err)
	}
	sets := slices.DeleteFunc(list.Items, func(set appsv1.ReplicaSet) bool {
		owner := metav1.GetControllerOf(&set)
		return owner == nil || owner.UID != d.uid || set.Annotations[recordAnnotation] == ""
	})
	if len(sets) == 0 {
		return nil, nil
	}
	return parseRecord(slices.MaxFunc(sets, byAgeOfRecord).Annotations[recordAnnotation]), nil
}

// byAgeOfRecord puts the latest record last. The revision alone would not: a replace
// can return to an older ReplicaSet. The first release's records have no time.
func byAgeOfRecord(a, b appsv1.ReplicaSet) int {
	written := func(set appsv1.ReplicaSet) time.Time {
		at, _ := time.Parse(time.RFC3339Nano, set.Annotations[recordTimeAnnotation])
		return at
	}
	revision := func(set appsv1.ReplicaSet) int {
		n, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
		return n
	}
	return cmp.Or(written(a).Compare(written(b)), cmp.Compare(revision(a), revision(b)))
}
