package marathonsim

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
)

const maxBody = 16 << 20

// A call is a request whose body has been read.
type call struct {
	*http.Request
	body []byte
	// tasks holds, for a kill, all tasks as they were when it arrived.
	tasks map[string]sighting
}

func (c call) id() string { return absolute(c.PathValue("id")) }

func (c call) flag(name string, byDefault bool) bool {
	if value, err := strconv.ParseBool(c.URL.Query().Get(name)); err == nil {
		return value
	}
	return byDefault
}

func (c call) startsDeployment() bool {
	switch kind := classify(c.Request); {
	case kind == KillTasks:
		return c.flag("scale", false)
	case strings.HasPrefix(c.URL.Path, "/v2/deployments"):
		return false
	default:
		return kind&Writes != 0
	}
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

// A route is a part of the API. Those with a doc are listed in the command's help.
type route struct {
	pattern string
	handler func(*Sim, call) (reply, error)
	doc     string
}

var routes = []route{
	{"GET /v2/apps", (*Sim).listApps, "all apps; embed=apps.tasks, embed=apps.readiness"},
	{"GET /v2/apps/{id...}", (*Sim).getApp, "one app; with /versions or /versions/{v}, its old ones"},
	{"POST /v2/apps", (*Sim).postApp, "create an app"},
	{"POST /v2/apps/{id...}", (*Sim).restartApp, "with /restart, replace its tasks"},
	{"PUT /v2/apps/{id...}", (*Sim).putApp, "create, change or scale an app; PATCH never creates"},
	{"PATCH /v2/apps/{id...}", (*Sim).putApp, ""},
	{"DELETE /v2/apps/{id...}", (*Sim).deleteApp, "delete an app"},
	{"GET /v2/pods", (*Sim).getPods, ""},
	{"GET /v2/pods/{id...}", (*Sim).getPods, "one pod or all; ::status, ::versions, ::versions/{v}"},
	{"POST /v2/pods", (*Sim).writePod, "create a pod"},
	{"PUT /v2/pods/{id...}", (*Sim).writePod, "change a pod"},
	{"DELETE /v2/pods/{id...}", (*Sim).deletePod, "delete a pod"},
	{"GET /v2/groups", (*Sim).getGroup, ""},
	{"GET /v2/groups/{id...}", (*Sim).getGroup, "the apps and groups under an id"},
	{"POST /v2/groups", (*Sim).writeGroup, "create a group, in steps if it has dependencies"},
	{"PUT /v2/groups", (*Sim).writeGroup, ""},
	{"PUT /v2/groups/{id...}", (*Sim).writeGroup, "replace a group's apps"},
	{"DELETE /v2/groups/{id...}", (*Sim).deleteGroup, "delete a group's apps and pods"},
	{"GET /v2/tasks", (*Sim).listTasks, "the tasks of all apps"},
	{"POST /v2/tasks/delete", (*Sim).deleteTasks, `kill {"ids":[...]}; with scale=true, for good`},
	{"GET /v2/deployments", (*Sim).listDeployments, "running plans, with their currentActions"},
	{"DELETE /v2/deployments/{id}", (*Sim).deleteDeployment, "roll one back; with force=true, only cancel it"},
	{"GET /v2/leader", (*Sim).getLeader, "the leader's address"},
}

func (s *Sim) router() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			answer, err := s.handle(w, r, route)
			if err != nil {
				answer = errorReply(err)
			}
			s.write(w, r, answer)
		})
	}
	mux.HandleFunc("POST "+steerPath+"{id}/{mishap}", s.steer)
	mux.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Clients append absolute ids to /v2/apps/, which ServeMux would redirect.
		r.URL.Path = path.Clean(r.URL.Path)
		mux.ServeHTTP(w, r)
	})
}

func (s *Sim) handle(w http.ResponseWriter, r *http.Request, route route) (answer reply, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return reply{}, err
	}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); len(body) > 0 && media != "application/json" {
		return reply{}, failure(http.StatusUnsupportedMediaType, "Unsupported Media Type: send Content-Type: application/json")
	}
	c, kind := call{Request: r, body: body}, classify(r)
	if kind == KillTasks {
		c.tasks = s.sightings()
	}
	if kind&Writes != 0 {
		done := s.awaitTurn()
		defer done()
	}
	err = s.locked(func() (err error) {
		if limit := s.opts.MaxDeployments; len(s.deployments) >= limit && c.startsDeployment() {
			return failure(http.StatusForbidden, "Max number (%d) of running deployments is achieved. Wait for existing deployments to complete or cancel one.", limit)
		}
		answer, err = route.handler(s, c)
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
