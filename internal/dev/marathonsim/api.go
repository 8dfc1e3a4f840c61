package marathonsim

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

const (
	maxBody        = 16 << 20
	maxDeployments = 100
)

// A call is a request whose body has been read.
type call struct {
	*http.Request
	body []byte
}

func (c call) id() string { return absolute(c.PathValue("id")) }

func (c call) flag(name string, byDefault bool) bool {
	if value, err := strconv.ParseBool(c.URL.Query().Get(name)); err == nil {
		return value
	}
	return byDefault
}

// A reply is built under the lock and written outside it. Its body is in parts so
// that a list of apps needs no copy.
type reply struct {
	status int
	header http.Header
	parts  [][]byte
}

func ok(v any) reply { return reply{status: http.StatusOK, parts: [][]byte{encode(v)}} }

func started(d *deployment, status int, body []byte) reply {
	return reply{status: status, header: http.Header{"Marathon-Deployment-Id": {d.id}}, parts: [][]byte{body}}
}

// result is the reply to most writes.
func result(d *deployment, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	return started(d, http.StatusOK, encode(object{"deploymentId": d.id, "version": stamp(d.version)})), nil
}

func errorReply(err error) reply {
	refusal, known := errors.AsType[*apiError](err)
	if !known {
		refusal = &apiError{status: http.StatusBadRequest, Message: err.Error()}
	}
	return reply{status: refusal.status, parts: [][]byte{encode(refusal)}}
}

func (s *Sim) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]func(call) (reply, error){
		"GET /v2/apps":                s.listApps,
		"GET /v2/apps/{$}":            s.listApps,
		"GET /v2/apps/{id...}":        s.getApp,
		"POST /v2/apps":               s.postApp,
		"POST /v2/apps/{$}":           s.postApp,
		"POST /v2/apps/{id...}":       s.restartApp,
		"PUT /v2/apps/{id...}":        s.putApp,
		"PATCH /v2/apps/{id...}":      s.putApp,
		"DELETE /v2/apps/{id...}":     s.deleteApp,
		"GET /v2/tasks":               s.listTasks,
		"POST /v2/tasks/delete":       s.deleteTasks,
		"GET /v2/deployments":         s.listDeployments,
		"DELETE /v2/deployments/{id}": s.deleteDeployment,
		"GET /v2/pods":                s.getPods,
		"GET /v2/pods/{id...}":        s.getPods,
		"POST /v2/pods":               s.writePod,
		"PUT /v2/pods/{id...}":        s.writePod,
		"DELETE /v2/pods/{id...}":     s.deletePod,
		"GET /v2/leader":              func(call) (reply, error) { return ok(object{"leader": s.leader.addr.String()}), nil },
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			answer, err := s.handle(w, r, handler)
			if err != nil {
				answer = errorReply(err)
			}
			s.write(w, r, answer)
		})
	}
	mux.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Clients append absolute ids to /v2/apps/, which ServeMux would redirect.
		r.URL.Path = strings.ReplaceAll(r.URL.Path, "//", "/")
		mux.ServeHTTP(w, r)
	})
}

func (s *Sim) handle(w http.ResponseWriter, r *http.Request, handler func(call) (reply, error)) (answer reply, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return reply{}, err
	}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); len(body) > 0 && media != "application/json" {
		return reply{}, failure(http.StatusUnsupportedMediaType, "Unsupported Media Type: send Content-Type: application/json")
	}
	c := call{r, body}
	err = s.locked(func() (err error) {
		if classify(r)&Writes != 0 && len(s.deployments) >= maxDeployments && !c.flag("force", r.Method == http.MethodDelete) {
			return failure(http.StatusForbidden, "Max number (%d) of running deployments is achieved.", maxDeployments)
		}
		answer, err = handler(c)
		return err
	})
	return answer, err
}

func (s *Sim) write(w http.ResponseWriter, r *http.Request, answer reply) {
	maps.Copy(w.Header(), answer.header)
	w.Header().Set("Content-Type", "application/json")
	size := 0
	for _, part := range answer.parts {
		size += len(part)
	}
	var out io.Writer = w
	if size > 0 && !s.opts.NoGzip && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer zipper.Close()
		out = zipper
	} else {
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	w.WriteHeader(answer.status)
	buffered := bufio.NewWriterSize(out, min(size, 256<<10))
	for _, part := range answer.parts {
		_, _ = buffered.Write(part)
	}
	_ = buffered.Flush() // a client may leave when it likes
}
