package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Ping reports whether the API server answers at all.
func (c *Client) Ping(ctx context.Context, timeout time.Duration) error {
	err := c.Core.Get().AbsPath("/version").MaxRetries(0).Timeout(timeout).Do(ctx).Error()
	if err == nil || errors.As(err, new(*apierrors.StatusError)) {
		return nil
	}
	return fmt.Errorf("reach the API server: %w", err)
}

// outages logs when the API server becomes unreachable, and when it is back.
// Informers retry a refused connection without logging it.
type outages struct {
	next http.RoundTripper
	log  logrus.FieldLogger
	down atomic.Bool
}

func (o *outages) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	recordHealth(request, response, err)
	switch {
	case err == nil && o.down.Swap(false):
		o.log.Info("the API server answers again")
	case err != nil && request.Context().Err() == nil && !o.down.Swap(true):
		o.log.Warnf("cannot reach the API server at %s: %v", request.URL.Host, err)
	}
	return response, err
}

// WrappedRoundTripper lets client-go close the connections below.
func (o *outages) WrappedRoundTripper() http.RoundTripper { return o.next }
