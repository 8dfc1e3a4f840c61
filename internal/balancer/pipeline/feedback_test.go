package pipeline

import (
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/haproxy"
	"github.com/marathonlb/marathon-lb/labels"
)

func shop(tasks int, pairs ...string) *labels.App {
	return newApp("/shop", 10001, tasks, append([]string{"0_VHOST", "shop.test"}, pairs...)...)
}

func TestLastGoodLabelsServeOnlyBehindTheSameGuards(t *testing.T) {
	for _, mistake := range [][]string{{"0_BACKEND_WEIGHT", "heavy"}, {"0_BALANCE", "fastest"}} {
		for name, c := range map[string]struct {
			also []string
			port int
			kept bool
		}{
			"alone":        {kept: true},
			"vhost":        {also: []string{"0_VHOST", "moved.test"}, kept: true},
			"group":        {also: []string{"GROUP", "external,internal"}},
			"auth":         {also: []string{"0_AUTH", "realm:user:$6$salt$hash"}},
			"network":      {also: []string{"0_BACKEND_NETWORK_ALLOWED_ACL", "10.0.0.0/8"}},
			"port label":   {also: []string{"0_PORT", "10002"}},
			"service port": {port: 1},
		} {
			t.Run(mistake[0]+" with "+name, func(t *testing.T) {
				r := newRun(t, options(t, haproxy.Options{}), "fastest")
				r.apply(shop(1))
				broken := shop(2, append(c.also, mistake...)...)
				broken.Definition.Ports[0].Service += c.port
				result := r.apply(broken)
				served := strings.Contains(text(result), "shop.test") && strings.Contains(text(result), "127.0.0.2:")
				if app := result.Apps[0]; served != c.kept || app.LastGood != c.kept || app.Excluded == c.kept ||
					hasProblem(result, "last good labels") != c.kept || hasProblem(result, "excluded") == c.kept {
					t.Errorf("served %v, last good %v, problems %v", served, app.LastGood, result.Problems())
				}
			})
		}
	}
}

func TestOnlyAppliedLabelsOfALivingAppAreLastGood(t *testing.T) {
	r, broken := newRun(t, options(t, haproxy.Options{})), shop(1, "0_BACKEND_WEIGHT", "heavy")
	r.builder.Build(r.input(shop(1)))
	if !r.apply(broken).Apps[0].Excluded {
		t.Error("labels that never ran count as good")
	}
	r.apply(shop(1))
	r.apply(withTasks(broken, 0))
	if !r.apply(broken).Apps[0].LastGood {
		t.Error("a moment without tasks lost the last good labels")
	}
	r.apply()
	if !r.apply(broken).Apps[0].Excluded {
		t.Error("the labels outlived their app")
	}
}

func TestRefusalLastsAsLongAsTheDefinition(t *testing.T) {
	r, bad := newRun(t, options(t, haproxy.Options{}), "fastest"), shop(1, "0_BALANCE", "fastest")
	if result := r.apply(bad); !hasProblem(result, "/shop: HAPROXY_0_BALANCE: ") || !hasProblem(result, "no such thing as fastest") {
		t.Errorf("problems %v", result.Problems())
	}
	before, feedback := r.checks, r.feedback
	r.apply(withTasks(bad, 0))
	if r.apply(shop(3, "0_BALANCE", "fastest")); r.checks != before+2 || r.feedback != feedback {
		t.Errorf("task changes cost %d more checks, or new feedback", r.checks-before-2)
	}
	if r.apply(shop(1)).Apps[0].Excluded || len(r.feedback.Refused) > 0 {
		t.Errorf("the fixed app is still refused: %v", r.feedback.Refused)
	}
}

func TestRecheckAcceptsOnlyWhatPassesNow(t *testing.T) {
	r := newRun(t, options(t, haproxy.Options{}), "fastest", "late.pem")
	apps := []*labels.App{newApp("/bad", 10002, 1, "0_BALANCE", "fastest"), shop(1, "0_SSL_CERT", "/late.pem")}
	if r.recheck(r.apply(apps...)); len(r.feedback.Refused) != 2 {
		t.Fatalf("refused %v, want both", r.feedback.Refused)
	}
	r.words = r.words[:1]
	r.recheck(r.apply(apps...))
	if result := r.builder.Build(r.input(apps...)); !result.Apps[0].Excluded || result.Apps[1].Excluded {
		t.Errorf("problems %v, want only that of /bad", result.Problems())
	}
}

func TestRecheckBringsRefusedLastGoodLabelsBack(t *testing.T) {
	r, broken := newRun(t, options(t, haproxy.Options{})), shop(1, "0_BACKEND_WEIGHT", "heavy")
	r.apply(shop(1, "0_BALANCE", "leastconn"))
	r.words = []string{"leastconn"}
	result := r.apply(broken)
	if !result.Apps[0].Excluded {
		t.Fatal("refused labels are served")
	}
	r.words = nil
	if r.recheck(result); !r.apply(broken).Apps[0].LastGood {
		t.Error("the app stays excluded")
	}
}

// tableApps returns an app whose backend has a stick table, and one that uses it.
func tableApps(r *run, pairs ...string) (owner, user *labels.App) {
	r.declaration, r.use = "stick-table type", "table limits_10001"
	return newApp("/limits", 10001, 1, append([]string{"0_BACKEND_HEAD", "  stick-table type ip size 1k"}, pairs...)...),
		newApp("/user", 10002, 1, "0_BACKEND_HEAD", "  stick on src table limits_10001")
}

func TestRecheckAcceptsAnAppOnceTheSectionThatItUsesIsThere(t *testing.T) {
	r := newRun(t, options(t, haproxy.Options{}))
	owner, user := tableApps(r)
	if !r.apply(user).Apps[0].Excluded {
		t.Fatal("the app is served without its table")
	}
	r.recheck(r.apply(owner, user))
	if problems := r.apply(owner, user).Problems(); len(problems) > 0 {
		t.Errorf("problems %v", problems)
	}
}

func TestAppStaysWhileLastGoodLabelsKeepTheSectionThatItUses(t *testing.T) {
	r := newRun(t, options(t, haproxy.Options{}), "fastest")
	r.apply(tableApps(r))
	result := r.apply(tableApps(r, "0_BALANCE", "fastest"))
	if owner, user := result.Apps[0], result.Apps[1]; !owner.LastGood || len(user.Problems) > 0 {
		t.Errorf("problems %v", result.Problems())
	}
}
