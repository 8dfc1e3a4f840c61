package operator

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/marathonlb/marathon-lb/internal/kube/cluster"
	"github.com/marathonlb/marathon-lb/internal/kube/runner"
)

// A permanentError is a mistake in an owner or in the templates, so retrying
// cannot fix it.
type permanentError struct{ error }

// A blockedError is something else in the cluster that a person has to change.
// No event tells us when they have.
type blockedError struct{ error }

func needsPerson(err error) bool {
	return errors.As(err, &permanentError{}) || errors.As(err, &blockedError{}) ||
		errors.Is(err, cluster.ErrUnknownKind) || errors.Is(err, runner.ErrNoEvents) ||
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

// announce puts an Event on the owner for each problem.
func (c *controller) announce(ctx context.Context, owner *object, problems []error) error {
	return c.env.Announce(ctx, corev1.ObjectReference{
		APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: owner.GetUID(),
	}, owner.GetGeneration(), problems)
}
