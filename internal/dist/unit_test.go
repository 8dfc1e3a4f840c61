package dist

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

const unitFile = "marathon-lb.service"

func unitDuration(t *testing.T, start string) time.Duration {
	t.Helper()
	d, err := time.ParseDuration(setting(t, unitFile, start))
	rig.Must(t, err)
	return d
}

func TestUnitsTimeoutsFit(t *testing.T) {
	drain := unitDuration(t, "Environment=MARATHON_LB_DRAIN_TIMEOUT=")
	if drain <= 0 || drain > 3*time.Second {
		t.Errorf("a drain of %s leaves too little of 5 s for the start", drain)
	}
	if stop := unitDuration(t, "TimeoutStopSec="); stop <= drain {
		t.Errorf("systemd kills after %s, before the drain has ended", stop)
	}
	const checkAndLoad = 4 * time.Minute
	if start := unitDuration(t, "TimeoutStartSec="); start <= checkAndLoad {
		t.Errorf("systemd gives up on a start after %s, before the balancer would", start)
	}
}

func TestUnitReloadsWithOnlyAShellAndStopsDespiteALastingConnection(t *testing.T) {
	sim := rig.Marathon(t, rig.WebApp("/shop", 1))
	b := rig.New(t, sim)
	awaitNotice := b.FakeSystemd()
	b.Env = append(b.Env, setting(t, unitFile, "Environment="), "POLL_INTERVAL=3600")
	b.Start("poll", "--shutdown-delay", "100ms", "--hard-stop-after", "1h")
	awaitNotice("READY=1")

	script, ok := strings.CutPrefix(setting(t, unitFile, "ExecReload="), "/bin/sh -c ")
	if !ok {
		t.Fatal("ExecReload runs a program that the package does not depend on")
	}
	b.Load(rig.WebApp("/blog", 1))
	reload := exec.Command("/bin/sh", "-c", strings.Trim(script, "'"))
	reload.Env = []string{"PATH=/nowhere", fmt.Sprint("MAINPID=", b.PID())}
	rig.Must(t, reload.Run())
	b.App("/blog").AwaitServed()

	b.App("/shop").HTTP("/").Hold()
	b.Signal(syscall.SIGTERM)
	awaitNotice("STOPPING=1")
	awaitNotice("EXTEND_TIMEOUT_USEC=18100000") // the delay, the drain and a margin
	b.AwaitExit(0)
}
