package admin

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/marathonlb/marathon-lb/internal/balancer/orders"
	"github.com/marathonlb/marathon-lb/internal/balancer/status"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// An overview is all of /_mlb/status but the services. No list in it is ever null.
type overview struct {
	Version      string            `json:"version"`
	Marathon     string            `json:"marathon"`
	NoMarathon   bool              `json:"noMarathon,omitzero"`
	Ready        bool              `json:"ready"`
	Streaming    bool              `json:"streaming"`
	LastSync     *time.Time        `json:"lastSync"`
	Clusters     []cluster         `json:"clusters"`
	Waiting      string            `json:"waiting"`
	Problems     []problem.Problem `json:"problems"`
	Changes      []change          `json:"changes"`
	Certificates []certificate     `json:"certificates"`
	Orders       orders.Summary    `json:"orders"`
}

// A cluster is one of --cluster.
type cluster struct {
	Name         string     `json:"name"`
	Marathon     string     `json:"marathon"`
	Up           bool       `json:"up"`
	Streaming    bool       `json:"streaming"`
	LastSync     *time.Time `json:"lastSync"`
	HeldRemovals int        `json:"heldRemovals"`
}

type change struct {
	At           time.Time   `json:"at"`
	Kind         status.Kind `json:"kind"`
	Reason       string      `json:"reason"`
	DelaySeconds float64     `json:"delaySeconds"`
}

type certificate struct {
	Path     string     `json:"path"`
	Names    []string   `json:"names"`
	NotAfter *time.Time `json:"notAfter"`
}

func (o Options) overview(s status.Snapshot) overview {
	v := overview{Version: o.Version, Marathon: o.Redact(s.Marathon), NoMarathon: s.NoMain, Ready: s.Ready, Streaming: s.Streaming, LastSync: orNull(s.LastSync), Waiting: s.Waiting, Orders: s.Orders}
	for _, c := range s.Others {
		v.Clusters = append(v.Clusters, cluster{c.Name, o.Redact(c.Marathon), c.Up, c.Streaming, orNull(c.LastSync), c.HeldRemovals})
	}
	for _, p := range s.Problems {
		p.Message = o.Redact(p.Message)
		v.Problems = append(v.Problems, p)
	}
	for _, c := range slices.Backward(s.Changes) {
		v.Changes = append(v.Changes, change{c.At.UTC(), c.Kind, o.Redact(c.Reason), c.Delay.Seconds()})
	}
	for _, c := range s.Certs {
		v.Certificates = append(v.Certificates, certificate{c.Path, c.Names, orNull(c.NotAfter)})
	}
	return v
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// statusRoute serves /_mlb/status. However many pages poll it, the services are
// encoded once for each change to them, and sent only to those that lack them.
type statusRoute struct {
	Options

	mu       sync.Mutex
	services *encodedServices
}

type encodedServices struct {
	of   status.ServicesKey
	json []byte
	sum  [sha256.Size]byte
}

func encode[T any](value T) ([]byte, error) {
	return json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // a label or a path can be any bytes
}

func (s *statusRoute) servicesOf(snapshot status.Snapshot) (*encodedServices, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.services != nil && s.services.of == snapshot.ServicesKey() {
		return s.services, nil
	}
	text, err := encode(snapshot.Services())
	if err != nil {
		return nil, err
	}
	s.services = &encodedServices{snapshot.ServicesKey(), text, sha256.Sum256(text)}
	return s.services, nil
}

func (s *statusRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	snapshot := s.Tracker.Snapshot()
	var services *encodedServices
	head, err := encode(s.overview(snapshot))
	if err == nil {
		services, err = s.servicesOf(snapshot)
	}
	if err != nil {
		http.Error(w, "encode the status: "+err.Error(), http.StatusInternalServerError)
		return
	}
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(slices.Concat(head, services.sum[:])))
	w.Header().Set("ETag", tag)
	if strings.Contains(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	parts := [][]byte{bytes.TrimSuffix(head, []byte("}")), []byte(`,"services":`), services.json, []byte("}\n")}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for _, part := range parts {
		_, _ = w.Write(part) // fails only if the client has left
	}
}
