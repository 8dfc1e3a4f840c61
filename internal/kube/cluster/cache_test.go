package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A real API server takes minutes to forget the history that a watch needs.
func TestCacheAnnouncesADeletionThatItsWatchMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists atomic.Int32
		expired := watch.NewFake()
		source := Source[*corev1.ConfigMap]{Subject{Resource: "configmaps"}, &corev1.ConfigMap{}, &cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				list := &corev1.ConfigMapList{}
				if lists.Add(1) == 1 {
					list.Items = []corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "a"}, Data: map[string]string{"k": "v"}}}
				}
				return list, nil
			},
			WatchFuncWithContext: func(_ context.Context, o metav1.ListOptions) (watch.Interface, error) {
				if o.SendInitialEvents != nil {
					return nil, http.ErrNotSupported
				}
				if lists.Load() == 1 {
					return expired, nil
				}
				return watch.NewFake(), nil
			},
		}}
		changes := make(chan [3]string, 2)
		c := NewCache(source, func(m *corev1.ConfigMap) string { return m.Data["k"] },
			func(key, before, after string) { changes <- [3]string{key, before, after} })
		go c.Run(t.Context(), logrus.New())

		if got := <-changes; got != [3]string{"n/a", "", "v"} {
			t.Errorf("got %q first", got)
		}
		expired.Error(&metav1.Status{Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired})
		if got := <-changes; got != [3]string{"n/a", "v", ""} || len(c.List("n")) > 0 {
			t.Errorf("got %q, and %q is left", got, c.List("n"))
		}
	})
}
