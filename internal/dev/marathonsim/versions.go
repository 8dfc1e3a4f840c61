package marathonsim

import (
	"net/http"
	"regexp"
	"slices"
	"time"
)

var appVersionsPath = regexp.MustCompile(`^(/.+)/versions(?:/(\d{4}-.+))?$`)

// A revision is one version of an app or pod.
type revision struct {
	spec                            *spec
	version, scaledAt, configuredAt time.Time
}

func (r revision) versionInfo() versionInfo {
	return versionInfo{LastScalingAt: stamp(r.scaledAt), LastConfigChangeAt: stamp(r.configuredAt)}
}

// definition returns the definition with its version, and nothing about tasks.
func (r revision) definition() object {
	def := r.spec.definition()
	def["version"] = stamp(r.version)
	if !r.spec.pod {
		def["versionInfo"] = r.versionInfo()
	}
	return def
}

// archive adds the workload's present revision to its history.
func (s *Sim) archive(w *workload) {
	w.history = slices.Insert(w.history, 0, w.revision)
	w.history = w.history[:min(len(w.history), s.opts.KeptVersions+1)]
}

// keptVersions returns those that can be read, newest first. The one just before a
// running deployment is spared.
func (s *Sim) keptVersions(w *workload) []revision {
	limit := s.opts.KeptVersions
	if w.deployment != nil {
		limit = max(limit, 2)
	}
	return w.history[:min(len(w.history), limit)]
}

func (s *Sim) findVersion(w *workload, version string) (revision, error) {
	at, err := time.Parse(time.RFC3339, version)
	for _, r := range s.keptVersions(w) {
		if err == nil && r.version.Equal(at) {
			return r, nil
		}
	}
	return revision{}, failure(http.StatusNotFound, "App '%s' does not exist in version %s", w.spec.id, version)
}

// getVersions answers with one version, or with the list of them if version is empty.
func (s *Sim) getVersions(id, version string, pod bool) (reply, error) {
	w, err := s.lookUp(id, pod)
	if err != nil {
		return reply{}, err
	}
	if version != "" {
		r, err := s.findVersion(w, version)
		if err != nil {
			return reply{}, err
		}
		return ok(r.definition()), nil
	}
	var versions []string
	for _, r := range s.keptVersions(w) {
		versions = append(versions, stamp(r.version))
	}
	if pod {
		return ok(versions), nil
	}
	return ok(object{"versions": versions}), nil
}
