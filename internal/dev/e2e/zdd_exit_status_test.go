package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func answerWith(status int, body string) marathonsim.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestZddExitStatus(t *testing.T) {
	t.Parallel()
	deployed := func(g *zddGroup) *zddGroup {
		g.zdd("-f").exits(0)
		g.wrote("create blue 2")
		return g
	}
	refused := func(kind marathonsim.Kind, status int, writes string) func(*testing.T, *zddGroup) {
		return func(_ *testing.T, g *zddGroup) {
			defer deployed(g).sim.Break(kind, answerWith(403, `{"message":"Not yours."}`))()
			g.zdd("-f").exits(status, "Not yours.")
			g.wrote(writes)
		}
	}
	zddScenarios(t, newZddCluster(t, marathonsim.Options{}), 2, map[string]func(*testing.T, *zddGroup){
		"0 for a dry run through a link": func(t *testing.T, g *zddGroup) {
			link := filepath.Join(t.TempDir(), "zdd.py")
			rig.Must(t, os.Symlink(rig.Binary(t), link))
			run := newZddRun(t, link, g.zdd("--dry-run", "--json", "../../../examples/zdd/store.json").cmd.Args[2:]...).exits(0)
			if !strings.Contains(run.stdout.String(), `"id": "/store-blue"`) || run.stderr.String() != "" {
				t.Errorf("the example gives %s", run.stdout.String())
			}
			g.wrote("")
		},
		"1 when declined": func(_ *testing.T, g *zddGroup) {
			deployed(g).zdd().typing("no\n").exits(1, "Create "+g.id("green")+" with 1 task? [Y/n] ")
			g.zdd().typing("\x04").exits(1)
			g.wrote("")
			g.zdd().typing("\nwhat\nN\n").exits(1, "Kill 1 task of "+g.id("blue"))
			g.wrote("create green 1")
			g.zdd("--resume").typing("y\nn\n").exits(1, "Delete "+g.id("blue")+"?")
			g.wrote("kill blue 1, scale green 2")
			g.zdd("--resume").typing("YES\n").exits(0)
			g.wrote("delete blue")
		},
		"2 for anything else": func(t *testing.T, g *zddGroup) {
			deployed(g).zdd().exits(2, "no terminal", "--force")
			g.zdd("-f", "-s", "soon").exits(2, "--step-delay")
			g.zdd("-f", "-c", "-p").exits(2, "--complete-cur and --complete-prev")
			g.zdd("-f", "-j", "no-such.json").exits(2, "no-such.json")
			g.zdd("-f", "--pre-kill-hook", "./no-such-hook").exits(2, "no-such-hook")
			g.zdd().typing("").says("[Y/n]").interrupt().exits(2, "interrupted")
			for _, colour := range []string{"red", "grey"} {
				rig.Must(t, g.sim.Deploy(rig.App(g.id(colour), 0, "DEPLOYMENT_GROUP", g.name)))
			}
			g.zdd("-f", "--resume").exits(2, "the group has 3 apps")
			g.wrote("")
		},
		"3 with nothing to complete": func(_ *testing.T, g *zddGroup) {
			g.zdd("-f", "--complete-cur").exits(3)
			deployed(g).zdd("-f", "--complete-prev").exits(3)
		},
		"4 for a missing label": func(_ *testing.T, g *zddGroup) {
			delete(g.app.Labels, "HAPROXY_DEPLOYMENT_ALT_PORT")
			g.zdd("-f").exits(4, "HAPROXY_DEPLOYMENT_ALT_PORT")
		},
		"5 when a balancer is unreachable": func(t *testing.T, g *zddGroup) {
			deployed(g).zdd("-f", "-l", fmt.Sprint("http://127.0.0.1:", testbed.Port(t))).exits(5, "connection refused")
			g.zdd("-f", "-l", g.balancers[0].HTTP("", "").URL).exits(5, "name the stats port")
			g.wrote("")
		},
		"6 when a read is refused": refused(marathonsim.ListApps, 6, ""),
		"6 when Marathon stays away": func(t *testing.T, g *zddGroup) {
			heal := make(chan func(), 1)
			deployed(g).onWrite(func(int) { heal <- g.sim.Break(marathonsim.ListApps, marathonsim.Status(503)) })
			run := g.zdd("-f", "-w", "0.2", "--auth-credentials", "me:hunter2").exits(6, "503", "To go on: ")
			(<-heal)()
			if strings.Contains(run.stderr.String(), "hunter2") {
				t.Error("the password is on standard error")
			}
		},
		"7 when the create is refused": refused(marathonsim.Create, 7, "create green 1"),
		"7 when another app has the id": func(t *testing.T, g *zddGroup) {
			rig.Must(t, g.sim.Deploy(rig.App(g.id("blue"), 0)))
			g.zdd("-f").exits(7, "already exists")
			g.wrote("create blue 2")
		},
		"8 when the delete is refused": refused(marathonsim.Remove, 8, "create green 1, kill blue 1, scale green 2, delete blue"),
		"9 when the kill is refused":   refused(marathonsim.KillTasks, 9, "create green 1, kill blue 1"),
		"9 when the scale is refused":  refused(marathonsim.Update, 9, "create green 1, kill blue 1, scale green 2"),
	})
}
