package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestAlertsAndDocsNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, checkedEachSecond(rig.WebApp("/shop", 1))))
	b.App("/shop").AwaitVerdicts("UP")
	rig.Must(t, b.Sim.Unplug(b.App("/shop").Tasks()[0].ID))
	b.AwaitError("/shop", "")
	exposed := b.Stats("/_mlb/metrics").Get().Body
	text, err := os.ReadFile("../../../examples/prometheus/alerts.yml")
	rig.Must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	rig.Must(t, yaml.Unmarshal(text, &file))
	selector := regexp.MustCompile(`\b(marathon_lb_\w+)(?:\{(\w+)=~?"([^"]+)"\})?`)
	for _, rule := range file.Groups[0].Rules {
		found := selector.FindAllStringSubmatch(rule.Expr, -1)
		if found == nil && !strings.HasPrefix(rule.Expr, "up{") {
			t.Errorf("%s names no metric of ours", rule.Alert)
		}
		for _, m := range found {
			for value := range strings.SplitSeq(m[3], "|") {
				if m[2] == "" {
					rig.WantMatches(t, exposed, "^"+m[1]+"[ {]")
				} else {
					rig.WantMatches(t, exposed, fmt.Sprintf(`^%s\{.*\b%s=%q`, m[1], m[2], value))
				}
			}
		}
	}

	manual, err := os.ReadFile("../../../docs/monitoring.md")
	rig.Must(t, err)
	names := func(text, before string) (all []string) {
		for _, m := range regexp.MustCompile(before+`(marathon_lb_\w+)`).FindAllStringSubmatch(text, -1) {
			all = append(all, m[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	if diff := cmp.Diff(names(exposed, "# TYPE "), names(string(manual), "`")); diff != "" {
		t.Errorf("docs/monitoring.md lists other metrics than the balancer has:\n%s", diff)
	}
}
