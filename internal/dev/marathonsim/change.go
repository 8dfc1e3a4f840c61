package marathonsim

import (
	"bytes"
	"net/http"
	"slices"
	"time"
)

// changes reports whether sp differs from the present definition of its id.
func (s *Sim) changes(sp *spec) (bool, error) {
	w := s.workloads[sp.id]
	if w != nil && w.spec.pod != sp.pod {
		return false, failure(http.StatusConflict, "An app and a pod cannot share the id [%s].", sp.id)
	}
	return w == nil || !bytes.Equal(w.spec.config, sp.config) || w.spec.instances != sp.instances, nil
}

// put makes sp the definition of its app or pod, as a single write to the API does.
func (s *Sim) put(sp *spec, force bool) (*deployment, error) {
	changed, err := s.changes(sp)
	if err != nil {
		return nil, err
	}
	if !changed {
		return s.begin(s.workloads[sp.id].version), nil
	}
	if err := s.unlock(sp.id, force); err != nil {
		return nil, err
	}
	version := s.nextVersion()
	a := s.store(sp, version)
	switch {
	case !sp.pod:
		s.publish("api_post_event", func() object {
			return object{"clientIp": "127.0.0.1", "uri": "/v2/apps" + sp.id, "appDefinition": sp.definition()}
		})
	case a.before == nil:
		s.publishPod("pod_created_event", sp.id)
	default:
		s.publishPod("pod_updated_event", sp.id)
	}
	return s.begin(version, step{a}), nil
}

// store records a new version and says what has to be done about it.
func (s *Sim) store(sp *spec, version time.Time) action {
	w, verb := s.workloads[sp.id], "Restart"
	switch {
	case w == nil:
		w, verb = &workload{room: maxInstances}, "Start"
		s.workloads[sp.id], s.sorted = w, nil
	case bytes.Equal(w.spec.config, sp.config):
		verb = "Scale"
	}
	a := action{verb: verb, workload: w, before: w.spec}
	w.spec, w.version, w.scaledAt = sp, version, version
	if verb != "Scale" {
		w.configuredAt = version
	}
	s.archive(w)
	s.addToProgram(sp)
	return a
}

func (s *Sim) restart(w *workload, force bool) (*deployment, error) {
	if err := s.unlock(w.spec.id, force); err != nil {
		return nil, err
	}
	w.version = s.nextVersion()
	w.configuredAt = w.version
	s.archive(w)
	return s.begin(w.version, step{{verb: "Restart", workload: w, before: w.spec}}), nil
}

// remove takes the workload out of the API at once; its tasks die afterwards.
func (s *Sim) remove(w *workload, force bool) (*deployment, error) {
	if err := s.unlock(w.spec.id, force); err != nil {
		return nil, err
	}
	if w.spec.pod {
		s.publishPod("pod_deleted_event", w.spec.id)
	}
	return s.begin(s.nextVersion(), step{s.drop(w)}), nil
}

func (s *Sim) drop(w *workload) action {
	a := action{verb: "Stop", workload: w, before: w.spec}
	delete(s.workloads, w.spec.id)
	s.sorted, w.deleted, w.spec = nil, true, w.spec.scaled(0)
	return a
}

// killAndScale kills tasks, and lowers each app's instances by those that did not read as
// dying on arrival. If an earlier write has killed one since, its app loses another in its place.
func (s *Sim) killAndScale(named []sighting, force bool) (*deployment, error) {
	named = slices.DeleteFunc(named, func(seen sighting) bool { return seen.task.workload.deleted })
	for _, seen := range named {
		// Such a repeat may find the earlier write's deployment over. Here it always does.
		repeat := seen.state != Killing && seen.task.isGoing()
		if err := s.unlock(seen.task.spec.id, force || repeat); err != nil {
			return nil, err
		}
	}
	victims := map[*workload]int{}
	for _, seen := range named {
		if seen.state != Killing || s.opts.NoTaskKilling {
			victims[seen.task.workload]++
		}
		s.kill(seen.task)
	}
	version := s.nextVersion()
	var scales step
	for w, n := range victims {
		scales = append(scales, s.store(w.spec.scaled(max(0, w.spec.instances-n)), version))
	}
	return s.begin(version, scales), nil
}

// rollBack cancels a deployment and starts one that undoes it.
func (s *Sim) rollBack(d *deployment) *deployment {
	s.end(d, "deployment_failed")
	version := s.nextVersion()
	var undo step
	for _, a := range d.actions() {
		if a.before == nil {
			undo = append(undo, s.drop(a.workload))
		} else {
			undo = append(undo, s.store(a.before, version))
		}
	}
	return s.begin(version, undo)
}
