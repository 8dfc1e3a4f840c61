package operator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
)

// A permanentError is a mistake in an owner or in the templates, so retrying
// cannot fix it.
type permanentError struct{ error }

// A blockedError is something else in the cluster that a person has to change.
// No event tells us when they have.
type blockedError struct{ error }

func needsPerson(err error) bool {
	return errors.As(err, &permanentError{}) || errors.As(err, &blockedError{}) || errors.Is(err, cluster.ErrUnknownKind) ||
		apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) ||
		apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "failed to create typed patch object") // a field of the wrong name or type gets status 500
}

// split takes joined errors apart, into those that need a person and those that
// may pass by themselves.
func split(err error) (problems, failures []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			p, f := split(part)
			problems, failures = append(problems, p...), append(failures, f...)
		}
	} else if err != nil && needsPerson(err) {
		problems = []error{err}
	} else if err != nil {
		failures = []error{err}
	}
	return problems, failures
}

// announce puts an Event on the owner for each problem. Its name follows from its
// content, so there is one however often we try, and a new one when that has expired.
func (c *controller) announce(ctx context.Context, owner *object, problems []error) error {
	if c.env.Dry {
		return nil
	}
	for _, problem := range problems {
		event := eventFor(owner, problem.Error())
		err := c.env.Cluster.Core.Post().Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error()
		switch {
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case apierrors.IsForbidden(err):
			return blockedError{fmt.Errorf("its problems show only in this log: allow kube-sync to create events in %s", event.Namespace)}
		default:
			return fmt.Errorf("create an Event: %w", err)
		}
	}
	return nil
}

func eventFor(owner *object, message string) *corev1.Event {
	sum, now := sha256.Sum256(fmt.Appendln(nil, owner.GetUID(), owner.GetGeneration(), message)), metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("kube-sync.%x", sum[:12]), Namespace: cmp.Or(owner.GetNamespace(), metav1.NamespaceDefault)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: owner.GetUID(),
		},
		Type: corev1.EventTypeWarning, Reason: "ReconcileFailed", Message: message,
		Source: corev1.EventSource{Component: fieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
