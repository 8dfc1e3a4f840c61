package remote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	textTimeout  = 30 * time.Second
	maxTextBytes = 256 << 20
)

// Text returns the answer of a route with its header. Any status but 200 is an error.
func (b Balancer) Text(ctx context.Context, target string) (string, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, textTimeout)
	defer cancel()
	path, _, _ := strings.Cut(target, "?")
	response, err := b.Get(ctx, target)
	if err != nil {
		return "", nil, fmt.Errorf("ask the balancer at %s: %w", b, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", nil, fmt.Errorf("the balancer at %s answers %s with status %d; %s", b, path, response.StatusCode, HintFor(response.StatusCode))
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxTextBytes))
	if err != nil {
		return "", nil, fmt.Errorf("read %s from the balancer at %s: %w", path, b, err)
	}
	return string(text), response.Header, nil
}

// HintFor says what to do about a status that a route should not have given.
func HintFor(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "put the user and password in the URL"
	case http.StatusForbidden:
		return "ask from an address that it allows"
	}
	return "name the stats port, which is 9090 by default, and check that its version and its HAPROXY_HEAD have that route"
}
