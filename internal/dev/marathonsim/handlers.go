package marathonsim

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var validTaskID = regexp.MustCompile(`^.+[._](instance-|marathon-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\..+)?$`)

// lookUp finds an app or a pod, and not the other.
func (s *Sim) lookUp(id string, pod bool) (*workload, error) {
	if w := s.workloads[absolute(id)]; w != nil && w.spec.pod == pod {
		return w, nil
	}
	return nil, failure(http.StatusNotFound, "%s '%s' does not exist", map[bool]string{false: "App", true: "Pod"}[pod], absolute(id))
}

func (s *Sim) listApps(c call) (reply, error) {
	e, apps, comma := readEmbed(c.URL.Query()["embed"], "apps."), s.list(false), []byte(",")
	parts := append(make([][]byte, 0, 2*len(apps)+2), []byte(`{"apps":[`))
	for i, w := range apps {
		if i > 0 {
			parts = append(parts, comma)
		}
		parts = append(parts, w.appJSON(e, s.opts.Legacy))
	}
	return reply{status: http.StatusOK, parts: append(parts, []byte("]}"))}, nil
}

func (s *Sim) getApp(c call) (reply, error) {
	if match := appVersionsPath.FindStringSubmatch(c.id()); match != nil {
		return s.getVersions(match[1], match[2], false)
	}
	w, err := s.lookUp(c.id(), false)
	if err != nil {
		return reply{}, err
	}
	embeds := c.URL.Query()["embed"]
	e := embedTasks | embedFailure | readEmbed(embeds, "app.") | readEmbed(embeds, "apps.")
	return reply{status: http.StatusOK, parts: [][]byte{[]byte(`{"app":`), w.appJSON(e, s.opts.Legacy), []byte("}")}}, nil
}

// parseAs is parse for an endpoint that takes only apps or only pods.
func (s *Sim) parseAs(def object, pod bool) (*spec, error) {
	if def.has("containers") != pod {
		return nil, invalid("/containers", "a pod must have containers, and an app must not")
	}
	return s.parse(def)
}

func (s *Sim) postApp(c call) (reply, error) {
	def, err := decode(c.body)
	if err != nil {
		return reply{}, err
	}
	if id := absolute(def.text("id")); s.workloads[id] != nil {
		return reply{}, failure(http.StatusConflict, "An app with id [%s] already exists.", id)
	}
	sp, err := s.parseAs(def, false)
	if err != nil {
		return reply{}, err
	}
	d, err := s.put(sp, c.flag("force", false))
	if err != nil {
		return reply{}, err
	}
	status := appStatus{Instances: sp.instances, Version: stamp(d.version), Deployments: []reference{{d.id}}, Tasks: []taskStatus{}}
	return started(d, http.StatusCreated, join(sp.unassigned, encode(status))), nil
}

func (s *Sim) putApp(c call) (reply, error) {
	def, err := decode(c.body)
	if err != nil {
		return reply{}, err
	}
	w, missing := s.lookUp(c.id(), false)
	if missing != nil && (c.Method == http.MethodPatch || def.has("version")) {
		return reply{}, missing
	}
	var sp *spec
	if def.has("version") {
		sp, err = s.earlier(w, def)
	} else {
		if w != nil && (c.Method == http.MethodPatch || c.flag("partialUpdate", true)) {
			def = w.spec.patched(def)
		}
		def["id"] = c.id()
		sp, err = s.parseAs(def, false)
	}
	if err != nil {
		return reply{}, err
	}
	answer, err := result(s.put(sp, c.flag("force", false)))
	if w == nil {
		answer.status = http.StatusCreated
	}
	return answer, err
}

// earlier returns the version that a rollback names.
func (s *Sim) earlier(w *workload, request object) (*spec, error) {
	if request.remove("id"); len(request) > 1 {
		return nil, invalid("/", "The 'version' field may only be combined with the 'id' field.")
	}
	r, err := s.findVersion(w, request.text("version"))
	return r.spec, err
}

// patched returns the definition with each top-level field of the patch replaced whole.
func (sp *spec) patched(patch object) object {
	def := sp.definition()
	if patch.has("ports") {
		def.remove("portDefinitions")
	}
	maps.DeleteFunc(patch, func(_ string, value any) bool { return value == nil })
	maps.Copy(def, patch)
	return def
}

func (s *Sim) restartApp(c call) (reply, error) {
	id, found := strings.CutSuffix(c.id(), "/restart")
	if !found {
		return reply{}, failure(http.StatusMethodNotAllowed, "Method Not Allowed")
	}
	w, err := s.lookUp(id, false)
	if err != nil {
		return reply{}, err
	}
	return result(s.restart(w, c.flag("force", false)))
}

func (s *Sim) deleteApp(c call) (reply, error) {
	w, err := s.lookUp(c.id(), false)
	if err != nil {
		return reply{}, err
	}
	return result(s.remove(w, c.flag("force", true)))
}

func (s *Sim) listTasks(call) (reply, error) {
	tasks := []taskStatus{}
	for _, w := range s.list(false) {
		tasks = append(tasks, w.taskStatuses(s.opts.Legacy)...)
	}
	return ok(object{"tasks": tasks}), nil
}

func (s *Sim) deleteTasks(c call) (reply, error) {
	var body struct{ IDs []string }
	if err := json.Unmarshal(c.body, &body); err != nil {
		return reply{}, badJSON(err)
	}
	var named []sighting
	for _, id := range body.IDs {
		if !validTaskID.MatchString(id) {
			return reply{}, failure(http.StatusBadRequest, "Invalid task id '%s'.", id)
		}
		if seen, known := c.tasks[id]; known && !slices.Contains(named, seen) {
			named = append(named, seen)
		}
	}
	if c.flag("scale", false) {
		return result(s.killAndScale(named, c.flag("force", false)))
	}
	statuses := []taskStatus{}
	for _, seen := range named {
		t := seen.task
		if i := slices.Index(t.workload.tasks, t); i >= 0 { // it may have ended while the call was queued
			statuses = append(statuses, t.workload.taskStatuses(s.opts.Legacy)[i])
			s.replace(t)
			s.reconcile(t.workload)
		}
	}
	return ok(object{"tasks": statuses}), nil
}

func (s *Sim) listDeployments(call) (reply, error) {
	list := []object{}
	for _, d := range s.deployments {
		list = append(list, d.status())
	}
	return ok(list), nil
}

func (s *Sim) deleteDeployment(c call) (reply, error) {
	i := slices.IndexFunc(s.deployments, func(d *deployment) bool { return d.id == c.PathValue("id") })
	switch {
	case i < 0:
		return reply{}, failure(http.StatusNotFound, "DeploymentPlan %s does not exist", c.PathValue("id"))
	case c.flag("force", false):
		s.cancel(s.deployments[i])
		return reply{status: http.StatusAccepted}, nil
	}
	return result(s.rollBack(s.deployments[i]), nil)
}

func (s *Sim) getLeader(call) (reply, error) {
	return ok(object{"leader": s.leader.advertised().Host}), nil
}

func (s *Sim) getPods(c call) (reply, error) {
	if id, version, found := strings.Cut(c.id(), "::versions"); found {
		return s.getVersions(id, strings.TrimPrefix(version, "/"), true)
	}
	id, status := strings.CutSuffix(c.PathValue("id"), "::status")
	render := func(w *workload) json.RawMessage {
		if status {
			return encode(w.podStatus())
		}
		return encode(w.definition())
	}
	if id != "" {
		w, err := s.lookUp(id, true)
		if err != nil {
			return reply{}, err
		}
		return ok(render(w)), nil
	}
	list := []json.RawMessage{}
	for _, w := range s.list(true) {
		list = append(list, render(w))
	}
	return ok(list), nil
}

func (s *Sim) writePod(c call) (reply, error) {
	def, err := decode(c.body)
	if err != nil {
		return reply{}, err
	}
	status := http.StatusCreated
	if c.Method == http.MethodPut {
		status, def["id"] = http.StatusOK, c.id()
	}
	sp, err := s.parseAs(def, true)
	if err != nil {
		return reply{}, err
	}
	if c.Method == http.MethodPost && s.workloads[sp.id] != nil {
		return reply{}, failure(http.StatusConflict, "A pod with id [%s] already exists.", sp.id)
	}
	d, err := s.put(sp, c.flag("force", false))
	if err != nil {
		return reply{}, err
	}
	return started(d, status, encode(s.workloads[sp.id].definition())), nil
}

func (s *Sim) deletePod(c call) (reply, error) {
	w, err := s.lookUp(c.id(), true)
	if err != nil {
		return reply{}, err
	}
	d, err := s.remove(w, c.flag("force", false))
	if err != nil {
		return reply{}, err
	}
	return started(d, http.StatusAccepted, nil), nil
}
