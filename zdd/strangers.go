package zdd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
	"github.com/marathonlb/marathon-lb/marathon"
)

// strangers reports the apps that seem to be in the group by accident, as after a
// definition was copied. Of two such apps, the one whose labels are not served gets the problem.
func strangers(colours []labels.App, served *marathon.App) (problems []problem.Problem) {
	if len(colours) < 2 {
		return nil
	}
	isServed := map[string]bool{}
	for _, id := range identities(served) {
		isServed[id] = true
	}
	for _, colour := range colours {
		def := colour.Definition
		if def.Malformed != "" || def == served || slices.ContainsFunc(identities(def), func(id string) bool { return isServed[id] }) {
			continue
		}
		problems = append(problems, problem.Warn(def.ID, labels.DeploymentGroup, fmt.Sprintf(
			"%s is also the group of %s, which has another id, vhost and port, so that app's requests reach this one's tasks; give each app a group of its own",
			problem.Quote(def.Labels[labels.DeploymentGroup]), served.ID)))
	}
	return problems
}

// identities returns what the colours of one app have in common: at least one of these.
func identities(def *marathon.App) []string {
	id := def.ID
	for _, colour := range []string{"blue", "green", def.Labels[labels.DeploymentColour]} {
		id = strings.TrimSuffix(id, "-"+colour)
	}
	ids := []string{id}
	for i, port := range def.Ports {
		label := func(name string) string { return strings.ToLower(def.Labels[fmt.Sprintf("HAPROXY_%d_%s", i, name)]) }
		ids = append(ids, strings.Fields(strings.ReplaceAll(label("VHOST"), ",", " "))...)
		if served := cmp.Or(strings.TrimSpace(label("PORT")), strconv.Itoa(port.Service)); served != "0" {
			ids = append(ids, ":"+served)
		}
	}
	return ids
}
