package marathonsim

import (
	"io"
	"net/http"
	"testing"
)

func loaded(b *testing.B, definitions []Definition) *Sim {
	b.Helper()
	sim, err := Start(Options{NoGzip: true})
	if err == nil {
		err = sim.Load(definitions...)
	}
	if err != nil {
		b.Fatal(err)
	}
	return sim
}

func BenchmarkLoad10000Apps(b *testing.B) {
	definitions := fleet(10000, NoListeners)
	for b.Loop() {
		loaded(b, definitions).Close()
	}
}

func BenchmarkList10000Apps(b *testing.B) {
	sim := loaded(b, fleet(10000, NoListeners))
	defer sim.Close()
	list := func() int64 {
		resp, err := http.Get(sim.URL() + "/v2/apps?embed=apps.tasks")
		if err != nil {
			b.Fatal(err)
		}
		defer resp.Body.Close()
		size, err := io.Copy(io.Discard, resp.Body)
		if err != nil {
			b.Fatal(err)
		}
		return size
	}
	size := list() // fills the cache
	for b.Loop() {
		list()
	}
	b.ReportMetric(float64(size)/10000, "B/app")
}
