package marathonapi

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
)

const maxErrorBody = 64 << 10

// ErrUnconfirmed marks a failed write that Marathon may have carried out. Look
// at its state before sending the write again.
var ErrUnconfirmed = errors.New("the change may have been made anyway")

// A StatusError is a reply outside 2xx.
type StatusError struct {
	Code int
	// Message is Marathon's own explanation, on one line. It is empty for the
	// error pages of proxies and of Marathon's web server.
	Message string
	// Deployments holds the ids of the deployments that lock an app, in a 409.
	Deployments []string
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)))
	if e.Message != "" {
		text += fmt.Sprintf(": %.1000s", e.Message)
	}
	if e.Code == http.StatusUnauthorized {
		text += " (check the Marathon credentials)"
	}
	return text
}

func (e *StatusError) rejectsWrite() bool {
	return e.Code == http.StatusConflict || e.Code == http.StatusUnprocessableEntity ||
		e.Code/100 == 4 && e.Message != ""
}

func newStatusError(code int, body io.Reader) *StatusError {
	var wire struct {
		Message string `json:"message"`
		Details []struct {
			Path   string   `json:"path"`
			Errors []string `json:"errors"`
		} `json:"details"`
		Deployments []struct {
			ID string `json:"id"`
		} `json:"deployments"`
	}
	// Many error bodies are not JSON. The code says enough for those.
	_ = json.UnmarshalRead(io.LimitReader(body, maxErrorBody), &wire)
	parts := []string{wire.Message}
	for _, d := range wire.Details {
		parts = append(parts, d.Path+": "+strings.Join(d.Errors, ", "))
	}
	words := strings.FieldsFunc(strings.Join(parts, "; "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	e := &StatusError{Code: code, Message: strings.Join(words, " ")}
	for _, d := range wire.Deployments {
		e.Deployments = append(e.Deployments, d.ID)
	}
	return e
}

// describe drops the URL from a transport error, and adds a hint if there is one.
func describe(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w (name its CA with --marathon-ca-cert, or skip the check with --marathon-insecure)", err)
	}
	return err
}

// joinOnOneLine is errors.Join for a log line. Only first may be nil.
func joinOnOneLine(first, second error) error {
	if first == nil {
		return second
	}
	return fmt.Errorf("%w; %w", first, second)
}
