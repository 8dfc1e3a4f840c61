package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestSlowOrFailingDNSCostsNoOtherAppAndNoKnownAddress(t *testing.T) {
	t.Parallel()
	onAgent := func(name string) marathonsim.App {
		app := rig.WebApp("/"+name, 1)
		app.Behaviour.Agents = []string{name + ".agent"}
		return app
	}
	sim := rig.MarathonWith(t, marathonsim.Options{Heartbeat: rig.ShortHeartbeat}, onAgent("failing"))
	b := rig.New(t, sim).WithShortWaits()
	rig.Must(t, os.Mkdir(filepath.Join(b.Dir, "hosts"), 0o700))
	answer := func(name, text string) {
		rig.Must(t, renameio.WriteFile(filepath.Join(b.Dir, "hosts", name+".agent"), []byte(text), 0o600))
	}
	answer("failing", "127.0.0.1")
	answer("quick", "127.0.0.1")
	answer("slow", "hang")
	b.Serve()
	failing := b.App("/failing")
	failing.AwaitServed()
	load := failing.HTTP("/").Load(1)

	answer("failing", "no address")
	b.AwaitError("", "", `"failing.agent"`)
	rig.Must(t, sim.Deploy(onAgent("slow"), onAgent("quick")))
	b.App("/quick").AwaitServed()
	b.AwaitError("", "", `"slow.agent"`) // by now the other name has failed several times
	failing.Scale(2)

	answer("failing", "127.0.0.1")
	answer("slow", "127.0.0.1")
	b.App("/slow").AwaitServed()
	b.AwaitNoError("")
	load.Stop()
	b.AwaitLogLines(1, `"failing.agent"`)
	b.AwaitLogLines(1, `"slow.agent"`)
}
