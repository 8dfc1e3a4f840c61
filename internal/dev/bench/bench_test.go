package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

// A setup is one row of the table. One with no name is Traefik.
type setup struct {
	apps    int
	name    string
	flags   []string
	invalid bool
}

const withMaps = "--haproxy-map"

var setups = []setup{
	{apps: 1000},
	{apps: 1000, name: "maps", flags: []string{withMaps}},
	{apps: 2500, name: "maps", flags: []string{withMaps}},
	{apps: 5000},
	{apps: 5000, name: "maps", flags: []string{withMaps}},
	{apps: 5000, name: "maps, an invalid app", flags: []string{withMaps}, invalid: true},
	{apps: 5000, name: "no maps"},
	{apps: 5000, name: "no maps, an invalid app", invalid: true},
	{apps: 5000, name: "maps, --no-runtime-api", flags: []string{withMaps, "--no-runtime-api"}},
	{apps: 10000, name: "maps", flags: []string{withMaps}},
}

// BenchmarkEventToTraffic writes its table to the file that BENCH_TABLE names.
func BenchmarkEventToTraffic(b *testing.B) {
	table := "| Apps | Proxy | Task killed | Task added | New app | Full resync | Peak memory | Requests/s, last vhost |\n" +
		"|--:|---|--:|--:|--:|--:|--:|--:|\n"
	for _, s := range setups {
		b.Run(fmt.Sprintf("%d %s", s.apps, s.title()), func(b *testing.B) {
			row := "| " + strings.Join(s.measure(b), " | ") + " |"
			b.Log(row)
			table += row + "\n"
		})
	}
	if path := os.Getenv("BENCH_TABLE"); path != "" {
		rig.Must(b, os.WriteFile(path, []byte(table), 0o644))
	}
}

func (s setup) title() string {
	if s.name == "" {
		return "Traefik"
	}
	return "marathon-lb, " + s.name
}

func (s setup) measure(b *testing.B) []string {
	var (
		sim    = cluster(b, s.apps, s.invalid)
		p      *proxy
		resync = "–"
	)
	if s.name == "" {
		p = startTraefik(b, sim)
	} else {
		p = startOurs(b, sim, s.flags...)
		resync = milliseconds(p.median(p.resync))
	}
	if s.invalid && p.Logged("/invalid", "HAProxy refuses") != 1 {
		b.Fatal("the invalid app was not refused exactly once")
	}
	rate := p.requestsPerSecond()
	added, killed, fresh := p.median(p.taskAdded), p.median(p.taskKilled), p.median(p.newApp)
	return []string{fmt.Sprint(s.apps), s.title(), milliseconds(killed), milliseconds(added), milliseconds(fresh), resync, p.peakMemory(), rate}
}

func milliseconds(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}
