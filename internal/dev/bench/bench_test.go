package bench

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/proxy/process"
)

// fewApps is the size of the cluster that our request rate is compared with.
const fewApps = 5

// figures are what one proxy has shown on one cluster.
type figures struct {
	rate                                              rate
	taskAdded, taskKilled, firstTask, deleted, newApp time.Duration
	bytesRead, peakMemory                             float64
}

// BenchmarkBesideTraefik measures at each size in BENCH_APPS, with the flags in BENCH_FLAGS,
// and writes its tables to the file that BENCH_TABLE names.
func BenchmarkBesideTraefik(b *testing.B) {
	var tables []string
	flags := strings.Fields(os.Getenv("BENCH_FLAGS"))
	for size := range strings.FieldsSeq(cmp.Or(os.Getenv("BENCH_APPS"), "300")) {
		apps, err := strconv.Atoi(size)
		if err != nil || apps < fewApps {
			b.Fatalf("BENCH_APPS holds %q: want numbers from %d up, with spaces between them", size, fewApps)
		}
		tables = append(tables, compare(b, apps, flags))
	}
	if path := os.Getenv("BENCH_TABLE"); path != "" {
		rig.Must(b, os.WriteFile(path, []byte(strings.Join(tables, "\n")), 0o644))
	}
}

// compare returns the table for one size. Each proxy has a cluster of its own, and runs alone.
func compare(b *testing.B, apps int, flags []string) string {
	const forConnections = 1000
	// HAProxy holds a descriptor for each health check and each service port.
	if need, limit := apps*(tasksPerApp+1)+forConnections, process.DescriptorLimit(); limit < need {
		return fmt.Sprintf("%d apps: not measured, since they need a descriptor limit of %d, and it is %d.\n", apps, need, limit)
	}
	var (
		ours, traefik figures
		withFew       rate
	)
	run := func(name string, size int, measure func(*testing.B, *marathonsim.Sim)) {
		b.Run(fmt.Sprint(apps, " ", name), func(b *testing.B) { measure(b, cluster(b, size)) })
	}
	run("few apps", fewApps, func(b *testing.B, sim *marathonsim.Sim) { withFew = startOurs(b, sim, flags...).slowestRate() })
	run("marathon-lb", apps, func(b *testing.B, sim *marathonsim.Sim) { ours = startOurs(b, sim, flags...).measure() })
	run("Traefik", apps, func(b *testing.B, sim *marathonsim.Sim) { traefik = startTraefik(b, sim).measure() })
	return table(fmt.Sprintf("%d apps", apps), strings.Join(flags, " "), ours, traefik, withFew)
}

func (p *proxy) measure() (f figures) {
	f.rate = p.slowestRate()
	f.taskAdded, f.taskKilled = p.median(p.taskAdded), p.median(p.taskKilled)
	f.firstTask, f.deleted, f.newApp = p.median(p.firstTask), p.median(p.appDeleted), p.median(p.newApp)
	f.bytesRead, f.peakMemory = p.bytesReadForRestarts(), p.peakMemory()
	p.b.Logf("%+v", f)
	return f
}
