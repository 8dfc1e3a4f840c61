package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

func TestLiveServersEqualThoseOfAFreshHAProxy(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			blue, green := drainingPair(testbed.Port(t), 3, 1)
			sim := rig.Marathon(t, blue, green)
			b, random := rig.Serve(t, sim, "--health-check"), rand.New(rand.NewPCG(seed, seed))
			for range 5 {
				for range 12 {
					rig.Must(t, changeAtRandom(sim, random))
					if random.IntN(3) == 0 { // else the next change falls into this one
						testbed.Eventually(t, func() error { return fileHasHealthyTasks(sim, b.Config()) })
					}
				}
				awaitSameAsFresh(t, sim, b)
			}
		})
	}
}

func changeAtRandom(sim *marathonsim.Sim, random *rand.Rand) error {
	kinds := [][]string{nil, nil, {"0_BALANCE", "leastconn"}, {"0_BALANCE", "static-rr"}, {"0_STICKY", "true"}}
	id, size, action := fmt.Sprint("/app", random.IntN(4)), random.IntN(4), random.IntN(9)
	tasks, kind, pick := sim.Tasks(id), kinds[random.IntN(len(kinds))], random.Int()
	switch {
	case action == 0:
		return sim.Scale("/pair-green", size)
	case action == 1, len(tasks) == 0:
		app := rig.WebApp(id, 1+size, kind...)
		app.HealthChecks = []marathonsim.HealthCheck{{Protocol: "HTTP", Path: marathonsim.HealthPath}}
		return sim.Deploy(app)
	case action == 2:
		return sim.Delete(id)
	case action == 3:
		return sim.Restart(id)
	case action == 4:
		return sim.Kill(tasks[pick%len(tasks)].ID)
	case action == 5:
		return sim.Crash(tasks[pick%len(tasks)].ID)
	case action == 6:
		return sim.Scale(id, size)
	}
	task := tasks[pick%len(tasks)]
	return sim.SetHealth(task.ID, !task.Healthy)
}

func fileHasHealthyTasks(sim *marathonsim.Sim, config string) error {
	var got, want []string
	for line := range strings.Lines(config) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "server" && strings.HasPrefix(words[2], "127.") {
			got = append(got, words[2])
		}
	}
	for _, id := range sim.IDs() {
		for _, task := range sim.Tasks(id) {
			if task.Healthy {
				want = append(want, task.Addrs[0])
			}
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		return fmt.Errorf("the file has %q, Marathon %q", got, want)
	}
	return nil
}

func awaitSameAsFresh(t *testing.T, sim *marathonsim.Sim, b *rig.Balancer) {
	t.Helper()
	var (
		started string
		want    []string
	)
	testbed.Eventually(t, func() error {
		config := b.Config()
		if err := fileHasHealthyTasks(sim, config); err != nil {
			return err
		}
		if config != started {
			dir := testbed.Dir(t)
			moved := strings.NewReplacer(b.Dir+"/certs", b.Dir+"/certs", b.Dir, dir, "bind 127.0.0.1:", "bind 127.0.0.2:").Replace(config)
			rig.Must(t, os.WriteFile(filepath.Join(dir, "haproxy.cfg"), []byte(moved), 0o600))
			_, stop := rig.RunHAProxy(t, dir)
			started, want = config, serverStates(t, dir)
			stop()
		}
		if got := serverStates(t, b.Dir); len(want) == 0 || !slices.Equal(got, want) {
			return fmt.Errorf("the live HAProxy has\n%s\na fresh one\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		return nil
	})
}

// serverStates describes each task's server in the HAProxy of a folder, or none if it does not answer.
func serverStates(t *testing.T, dir string) (states []string) {
	reply, _ := socket.Run(t.Context(), filepath.Join(dir, "socket"), "show servers state")
	for line := range strings.Lines(reply) {
		if f := strings.Fields(line); len(f) > 18 && strings.HasPrefix(f[4], "127.") {
			admin, _ := strconv.Atoi(f[6])
			const configured = 0x04 // says only that the file had "disabled" at the last load
			states = append(states, fmt.Sprintf("%s/%s id %s at %s:%s state %s admin %d weight %s", f[1], f[3], f[2], f[4], f[18], f[5], admin&^configured, f[7]))
		}
	}
	slices.Sort(states)
	return states
}
