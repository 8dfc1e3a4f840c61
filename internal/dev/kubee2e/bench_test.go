package kubee2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// BenchmarkPodToTraffic has 2,000 ready pods in 50 services, and turns one more pod
// ready and unready. It times each change from just before the request to the API
// server until an answer through HAProxy shows it.
func BenchmarkPodToTraffic(b *testing.B) {
	const pods, services = 2000, 50
	fixture := newHAProxyFixture(b)
	fixture.pod("probe", "app: web", readiness(false))
	for i := range services {
		fixture.service(fmt.Sprint("s", i), "")
	}
	for i := range pods {
		fixture.addPod(fmt.Sprint("pod-", i), fmt.Sprint("app: s", i%services), readiness(true))
	}
	begun := time.Now()
	c := fixture.start()
	startup := time.Since(begun)
	if n := strings.Count(fixture.config(), "\n  server "); n != pods {
		b.Fatalf("the config has %d servers", n)
	}

	var in, out []time.Duration
	for b.Loop() {
		in = append(in, timeChange(b, fixture, true, "probe"))
		out = append(out, timeChange(b, fixture, false, "503"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(startup.Milliseconds()), "start-ms")
	for name, times := range map[string][]time.Duration{"ready": in, "unready": out} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[len(times)*95/100].Seconds()*1000, name+"-p95-ms")
	}
	b.ReportMetric(peakMemory(b, c.PID())/(1<<20), "peak-RSS-MiB")
	b.ReportMetric(float64(c.CountLog("INFO reload HAProxy")-1), "reloads")
}

func timeChange(b *testing.B, fixture *haproxyFixture, ready bool, want string) time.Duration {
	client := fixture.Client(pod)
	patch, err := yaml.ToJSON([]byte("status: {" + readiness(ready) + "}"))
	if err != nil {
		b.Fatal(err)
	}
	begun := time.Now()
	if _, err := client.Patch(b.Context(), "probe", types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		b.Fatal(err)
	}
	for fixture.get() != want {
		if time.Since(begun) > time.Minute {
			b.Fatalf("no answer %q", want)
		}
		time.Sleep(time.Millisecond)
	}
	return time.Since(begun)
}

func peakMemory(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		b.Fatal(err)
	}
	status, err := process.NewStatus()
	if err != nil {
		b.Fatal(err)
	}
	return float64(status.VmHWM)
}
