package marathonsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
)

// A group is a tree of apps as it is posted. The simulator keeps only the apps, so a group
// exists while there is an app or pod under its id.
type group struct {
	ID           string
	Apps         []json.RawMessage
	Groups       []group
	Dependencies []string
}

// within reports whether an id is that of a group or lies under it.
func within(id, group string) bool {
	return id == group || strings.HasPrefix(id, strings.TrimSuffix(group, "/")+"/")
}

// members returns the apps or the pods under a group's id.
func (s *Sim) members(id string, pods bool) []*workload {
	return slices.DeleteFunc(s.list(pods), func(w *workload) bool { return w.spec.id == id || !within(w.spec.id, id) })
}

func (s *Sim) findGroup(id string) ([]*workload, error) {
	members := append(s.members(id, false), s.members(id, true)...)
	if len(members) == 0 && id != "/" {
		return nil, failure(http.StatusNotFound, "Group '%s' does not exist", id)
	}
	return members, nil
}

func (s *Sim) getGroup(c call) (reply, error) {
	members, err := s.findGroup(c.id())
	if err != nil {
		return reply{}, err
	}
	return ok(describeGroup(c.id(), members)), nil
}

func describeGroup(id string, members []*workload) object {
	own, groups := map[bool][]object{false: {}, true: {}}, []object{}
	var children []string
	for _, w := range members {
		name, _, nested := strings.Cut(strings.TrimPrefix(w.spec.id[len(id):], "/"), "/")
		if !nested {
			own[w.spec.pod] = append(own[w.spec.pod], w.definition())
		} else if child := path.Join(id, name); !slices.Contains(children, child) {
			children = append(children, child)
		}
	}
	for _, child := range children {
		under := slices.DeleteFunc(slices.Clone(members), func(w *workload) bool { return !strings.HasPrefix(w.spec.id, child+"/") })
		groups = append(groups, describeGroup(child, under))
	}
	return object{"id": id, "apps": own[false], "pods": own[true], "groups": groups}
}

func (s *Sim) writeGroup(c call) (reply, error) {
	var g group
	if err := json.Unmarshal(c.body, &g); err != nil {
		return reply{}, badJSON(err)
	}
	g.ID = absolute(cmp.Or(c.PathValue("id"), g.ID))
	old := s.members(g.ID, false)
	if c.Method == http.MethodPost && len(old) > 0 {
		return reply{}, failure(http.StatusConflict, "Group %s is already created. Use PUT to change this group.", g.ID)
	}
	specs, err := s.parseGroup(g, "/", nil)
	if err != nil {
		return reply{}, err
	}
	dropped := slices.DeleteFunc(old, func(w *workload) bool {
		return slices.ContainsFunc(specs, func(sp *spec) bool { return sp.id == w.spec.id })
	})
	answer, err := result(s.putGroup(specs, dropped, c.flag("force", false)))
	if c.Method == http.MethodPost {
		answer.status = http.StatusCreated
	}
	return answer, err
}

func (s *Sim) deleteGroup(c call) (reply, error) {
	members, err := s.findGroup(c.id())
	if err != nil {
		return reply{}, err
	}
	return result(s.putGroup(nil, members, c.flag("force", false)))
}

// parseGroup returns the apps of a tree. Each inherits the dependencies of the groups above it.
func (s *Sim) parseGroup(g group, parent string, dependencies []string) (specs []*spec, err error) {
	id := resolve(parent, g.ID)
	for _, dependency := range g.Dependencies {
		dependencies = append(slices.Clip(dependencies), resolve(parent, dependency))
	}
	for _, raw := range g.Apps {
		def, err := decode(raw)
		if err != nil {
			return nil, err
		}
		def["id"] = resolve(id, def.text("id"))
		sp, err := s.parseAs(def, false)
		if err != nil {
			return nil, err
		}
		sp.dependencies = append(sp.dependencies, dependencies...)
		specs = append(specs, sp)
	}
	for _, child := range g.Groups {
		more, err := s.parseGroup(child, id, dependencies)
		if err != nil {
			return nil, err
		}
		specs = append(specs, more...)
	}
	return specs, nil
}

// putGroup stores definitions and drops workloads, in one plan with a step for each layer of dependencies.
func (s *Sim) putGroup(specs []*spec, dropped []*workload, force bool) (*deployment, error) {
	layers, err := layer(specs)
	if err != nil {
		return nil, err
	}
	var affected []string
	for _, w := range dropped {
		affected = append(affected, w.spec.id)
	}
	for _, sp := range specs {
		if changed, err := s.changes(sp); err != nil {
			return nil, err
		} else if changed {
			affected = append(affected, sp.id)
		}
	}
	for _, id := range affected {
		if err := s.unlock(id, force); err != nil {
			return nil, err
		}
	}
	version, steps := s.nextVersion(), make([]step, 1+len(layers))
	for _, w := range dropped {
		steps[0] = append(steps[0], s.drop(w))
	}
	for i, layer := range layers {
		for _, sp := range layer {
			if slices.Contains(affected, sp.id) {
				steps[1+i] = append(steps[1+i], s.store(sp, version))
			}
		}
	}
	return s.begin(version, steps...), nil
}

// layer sorts apps so that each depends only on those of earlier layers.
func layer(specs []*spec) (layers [][]*spec, err error) {
	for len(specs) > 0 {
		var free, waiting []*spec
		for _, sp := range specs {
			if slices.ContainsFunc(specs, sp.dependsOn) {
				waiting = append(waiting, sp)
			} else {
				free = append(free, sp)
			}
		}
		if len(free) == 0 {
			return nil, invalid("/", "Dependency graph has cyclic dependencies.")
		}
		layers, specs = append(layers, free), waiting
	}
	return layers, nil
}

func (sp *spec) dependsOn(other *spec) bool {
	return slices.ContainsFunc(sp.dependencies, func(id string) bool { return within(other.id, id) })
}
