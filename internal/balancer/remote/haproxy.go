package remote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/proxy/stats"
)

const maxPIDsBytes = 64 << 10

// Servers returns the servers of HAProxy's current worker.
func (b Balancer) Servers(ctx context.Context) ([]stats.Server, error) {
	response, err := b.Get(ctx, "/haproxy?stats;csv")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/haproxy?stats;csv answers with status %d; %s", response.StatusCode, HintFor(response.StatusCode))
	}
	return stats.Read(http.MaxBytesReader(nil, response.Body, maxTextBytes))
}

// OldWorkers counts the processes that still finish requests from before a reload, which
// Servers does not show. That is not known with some custom heads, or an original without Lua.
func (b Balancer) OldWorkers(ctx context.Context) (count int, known bool, err error) {
	response, err := b.Get(ctx, "/_haproxy_getpids")
	if err != nil {
		return 0, false, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code >= http.StatusInternalServerError && code != http.StatusServiceUnavailable {
		return 0, false, fmt.Errorf("/_haproxy_getpids answers with status %d", code)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPIDsBytes))
	if err != nil || response.StatusCode != http.StatusOK || strings.Trim(string(body), "0123456789 \r\n") != "" {
		return 0, false, err
	}
	pids := len(strings.Fields(string(body)))
	return max(pids-2, 0), pids > 0, nil // without the master and the current worker
}
