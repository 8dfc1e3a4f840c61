package kubee2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/kubetest"
)

// Each case makes a change, and waits until a controller has acted on it.
func TestOnlyTheLeaderWritesAndAnotherTakesOver(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T) (*fixture, func(string)){
		"vulcand": func(t *testing.T) (*fixture, func(string)) {
			b := newVulcandFixture(t)
			return b.fixture, func(name string) {
				b.ingress("a", "defaultBackend: "+b.to(name))
				b.await("a.test/", name)
			}
		},
		"rollout": func(t *testing.T) (*fixture, func(string)) {
			b := newRolloutFixture(t)
			return b.fixture, func(string) { b.awaitCaughtUp() }
		},
		"operator": func(t *testing.T) (*fixture, func(string)) {
			b := newOperatorFixture(t)
			return b, func(name string) {
				b.site("a", "page: "+name)
				b.awaitPage("a", name)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, change := setUp(t)
			leader := b.start("--leader-elect")
			standby := b.start("--leader-elect")
			standby.AwaitLog(t, "waiting for Lease "+b.Name+"/kube-sync-"+name, "another replica holds it")
			change("first")
			leader.awaitMetric(t, "kube_sync_leader", "1")
			for _, series := range []string{"kube_sync_leader", "kube_sync_reconcile_duration_seconds_count"} {
				if got := standby.metric(series); got != "0" {
					t.Errorf("the standby has %s %s", series, got)
				}
			}

			leader.stop(t)
			change("second")
			standby.awaitMetric(t, "kube_sync_leader", "1")
		})
	}
}

func TestContextChoosesTheUser(t *testing.T) {
	b := newRolloutFixture(t)
	b.dry(0, "--context", "test")
	for context, cause := range map[string]string{"stranger": "Unauthorized", "missing": `"missing" does not exist`} {
		p := b.run("--dry", "--context", context)
		if status := p.Wait(t); status != 1 {
			t.Errorf("context %s: got status %d", context, status)
		}
		contains(t, p.Stderr.String(), cause)
	}
}

func TestCommandLineSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	broken := t.TempDir()
	kubetest.Write(t, broken, "a.yaml", "\n{% if %}")
	nobody := kubetest.Address(t)
	for _, c := range []struct {
		args, env string
		status    int
		want      string
	}{
		{"--version", "", 0, "kube-sync version test"},
		{"operator --help", "", 0, "--leader-elect"},
		{"", "", 2, "want a command"},
		{"nginx", "", 2, `unknown command "nginx"`},
		{"haproxy --leader-elect", "", 2, "not defined"},
		{"haproxy stray --dry", "", 2, `unexpected argument "stray"`},
		{"haproxy --namespace=LB", "", 2, "lower-case"},
		{"haproxy --log-level=loud", "", 2, "log level"},
		{"services", "", 2, "want either --namespace"},
		{"services --namespace=a --all-namespaces", "", 2, "want either --namespace"},
		{"services --namespace=a,B", "", 2, "lower-case"},
		{"services --namespace=a --serve=8079", "", 2, "want HOST:PORT"},
		{"services --namespace=a --serve=:8079", "", 2, "--allow-remote"},
		{"services --namespace=a --serve=[::1]:8079", "", 1, "no cluster to talk to"},
		{"services --namespace=a --serve=:8079 --allow-remote", "", 1, "no cluster to talk to"},
		{"services --namespace=a --ip-family=6", "", 2, "want IPv4 or IPv6"},
		{"services --namespace=a --check-interval=500ms", "", 2, "whole seconds"},
		{"rollout", "CONFIGMASTER_DELAY=soon", 2, `CONFIGMASTER_DELAY is "soon"`},
		{"rollout --delay=-1", "", 2, "want seconds"},
		{"rollout --lease=x", "", 2, "need --leader-elect"},
		{"rollout", "CONFIGMASTER_DELAY=", 1, "no cluster to talk to"},
		{"rollout --kubeconfig=" + broken + "/none", "", 1, "no such file"},
		{"rollout --dry --host=http://" + nobody, "", 1, "connection refused"},
		{"vulcand --etcd-server=" + nobody, "", 1, "want URLs"},
		{"vulcand --etcd-mutation-timeout=0", "", 2, "above zero"},
		{"vulcand --etcd-server=http://" + nobody + " --seal-key-file=a.yaml", "", 1, "64 hex digits"},
		{"operator --kind=Site", "", 2, "want --api-version and --kind"},
		{"operator --kind=Site --api-version=a/b/c", "", 1, "want GROUP/VERSION"},
		{"operator --kind=Site --api-version=a/v1", "", 1, "site/manifests"},
		{"operator --kind=Site --api-version=a/v1 --templates=" + t.TempDir(), "", 1, "no templates"},
		{"operator --kind=Site --api-version=a/v1 --templates=.", "", 1, "line 2"},
	} {
		p := kubeSync(t, broken, strings.Fields(c.env), strings.Fields(c.args)...)
		if status := p.Wait(t); status != c.status {
			t.Errorf("%s: got status %d, want %d", c.args, status, c.status)
		}
		contains(t, p.Stdout.String()+p.Stderr.String(), c.want)
	}
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	kubernetes := []string{"k8s.io/", "go.etcd.io/", "grpc", "/internal/kube/"}
	for program, unwanted := range map[string][]string{
		"marathon-lb":  kubernetes,
		"marathon-sim": kubernetes,
		"kube-sync":    {"github.com/vulcand/", "/marathon-lb/marathon\n"},
	} {
		list := exec.Command("go", "list", "-deps", "github.com/marathonlb/marathon-lb/cmd/"+program)
		packages, err := list.Output()
		if err != nil {
			t.Fatalf("%s: %v", list, err)
		}
		for _, name := range unwanted {
			if strings.Contains(string(packages), name) {
				t.Errorf("%s links %s", program, name)
			}
		}
	}
	lacks(t, read(t, "../../../go.mod"), "vulcand")
}
