package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const (
	alertsPath    = "../../../examples/prometheus/alerts.yml"
	alertTestPath = "../../../examples/prometheus/alerts_test.yml"
	dashboardPath = "../../../examples/grafana/dashboard.json"
)

func textOfFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

type alertRule struct{ Alert, Expr string }

func shippedAlerts(t *testing.T) []alertRule {
	var file struct{ Groups []struct{ Rules []alertRule } }
	rig.Must(t, yaml.Unmarshal([]byte(textOfFile(t, alertsPath)), &file))
	return file.Groups[0].Rules
}

// dashboardQueries returns the queries of the panels, and then those of the variables.
func dashboardQueries(t *testing.T) (panels, variables []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	rig.Must(t, json.Unmarshal([]byte(textOfFile(t, dashboardPath)), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			panels = append(panels, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			variables = append(variables, variable.Query)
		}
	}
	if len(panels) == 0 || len(variables) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return panels, variables
}

var (
	metricSelector = regexp.MustCompile(`\b((?:marathon_lb|haproxy)_\w+)(?:\{([^}]*)\})?`)
	labelMatcher   = regexp.MustCompile(`(\w+)=~?"([^"$]+)"`) // not those with a variable
)

func TestAlertsDashboardAndDocsNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	b := rig.Serve(t, rig.Marathon(t, checkedEachSecond(rig.App("/shop", 1, "0_VHOST", "shop.test,www.shop.test")), sharer("/next", "0", "0_VHOST", "shop.test")),
		asEast(rig.Marathon(t)))
	shop := b.App("/shop")
	shop.AwaitVerdicts("UP")
	rig.Must(t, b.Sim.Unplug(shop.Tasks()[0].ID))
	b.AwaitError("/shop", "")
	ours, haproxys := b.Stats("/_mlb/metrics").Get().Body, b.Stats("/metrics").Get().Body

	// The two sides of the join.
	b.WantMetric(fmt.Sprintf(`marathon_lb_backend_info{app="/shop",proxy=%q,vhosts="shop.test,www.shop.test"}`, shop.Backend()), 1)
	rig.WantMatches(t, haproxys, fmt.Sprintf(`^haproxy_backend_status\{proxy=%q,state="DOWN"\} 1`, shop.Backend()))

	panels, variables := dashboardQueries(t)
	queries := slices.Concat(panels, variables)
	for _, rule := range shippedAlerts(t) {
		queries = append(queries, rule.Expr)
	}
	wantSeries := func(pattern, query string) {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(ours + haproxys) {
			t.Errorf("no series matches %s, for the query %s", pattern, query)
		}
	}
	for _, query := range queries {
		selectors := metricSelector.FindAllStringSubmatch(query, -1)
		if selectors == nil && !strings.HasPrefix(query, "up{") {
			t.Errorf("%s names no metric of ours or HAProxy's", query)
		}
		for _, selector := range selectors {
			wantSeries(selector[1]+"[ {]", query)
			for _, matcher := range labelMatcher.FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					wantSeries(fmt.Sprintf(`%s\{.*\b%s=%q`, selector[1], matcher[1], value), query)
				}
			}
		}
	}

	names := func(text, before string) (all []string) {
		for _, m := range regexp.MustCompile(before+`(marathon_lb_\w+)`).FindAllStringSubmatch(text, -1) {
			all = append(all, m[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	if diff := cmp.Diff(names(ours, "# TYPE "), names(textOfFile(t, "../../../docs/monitoring.md"), "`")); diff != "" {
		t.Errorf("docs/monitoring.md lists other metrics than the balancer has:\n%s", diff)
	}
}

func runPromtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), testbed.Program(t, "promtool", "TEST_PROMTOOL"), args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %q: %v\n%s", args, err, out)
	}
}

func TestEachAlertFiresForItsOutage(t *testing.T) {
	t.Parallel()
	cases := textOfFile(t, alertTestPath)
	for _, rule := range shippedAlerts(t) {
		if !regexp.MustCompile(`\b` + rule.Alert + `\b`).MatchString(cases) {
			t.Errorf("%s has no case in %s", rule.Alert, alertTestPath)
		}
	}
	runPromtool(t, "test", "rules", alertTestPath)
}

func TestDashboardQueriesAreValidPromQL(t *testing.T) {
	t.Parallel()
	panels, _ := dashboardQueries(t)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range panels {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "5m"))
	}
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "rules.yml", rules)
	runPromtool(t, "check", "rules", dir+"/rules.yml")
}
