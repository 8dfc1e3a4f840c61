package marathonsim

import (
	"net/http"
	"sync/atomic"
)

// BytesSent returns the size of all the bodies that the nodes have sent, event streams included.
func (s *Sim) BytesSent() int64 { return s.sent.Load() }

func (s *Sim) metered(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(meter{w, &s.sent}, r) }
}

// A meter counts the bytes of an answer's body.
type meter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (m meter) Write(p []byte) (int, error) {
	m.sent.Add(int64(len(p)))
	return m.ResponseWriter.Write(p)
}

// Unwrap is for [http.ResponseController].
func (m meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }
