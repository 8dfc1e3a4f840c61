package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrNoEvents means that kube-sync lacks the right to create Events.
var ErrNoEvents = errors.New("its problems show only in this log: allow kube-sync to create events")

// Announce puts an Event on an object for each problem. Its name follows from its content and
// the object's generation. So there is one, however often and from however many replicas we
// try, and a new one when that has expired.
func (e *Env) Announce(ctx context.Context, object corev1.ObjectReference, generation int64, problems []error) error {
	if e.Dry {
		return nil
	}
	for _, problem := range problems {
		event := eventFor(object, generation, problem.Error())
		err := e.Cluster.Core.Post().Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error()
		switch {
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case apierrors.IsForbidden(err):
			return fmt.Errorf("%w in %s", ErrNoEvents, event.Namespace)
		default:
			return fmt.Errorf("create an Event: %w", err)
		}
	}
	return nil
}

func eventFor(object corev1.ObjectReference, generation int64, message string) *corev1.Event {
	sum, now := sha256.Sum256(fmt.Appendln(nil, object.UID, generation, message)), metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("kube-sync.%x", sum[:12]), Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: object, Type: corev1.EventTypeWarning, Reason: "ReconcileFailed", Message: message,
		Source: corev1.EventSource{Component: "kube-sync"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
