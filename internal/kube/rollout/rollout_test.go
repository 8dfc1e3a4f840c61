package rollout

import (
	"fmt"
	"testing"
	"time"
)

func TestCompareDecidesOnARestart(t *testing.T) {
	const required, optional = false, true
	for name, c := range map[string]struct {
		annotation string
		optional   bool
		current    digest // empty: the source does not exist
		want       digest
		restart    bool
	}{
		"first sight":             {"", required, "a", "a", false},
		"damaged annotation":      {`{"secret/s": "x", "y": 1}`, required, "a", "a", false},
		"same data":               {`{"secret/s": "a"}`, required, "a", "a", false},
		"other data":              {`{"secret/s": "a"}`, required, "b", "b", true},
		"source was swapped":      {`{"secret/old": "a"}`, required, "b", "b", false},
		"deleted":                 {`{"secret/s": "a"}`, required, "", "a", false},
		"never there":             {"", required, "", absent, false},
		"awaited source arrives":  {`{"secret/s": "absent"}`, required, "a", "a", false},
		"optional source arrives": {`{"secret/s": "absent"}`, optional, "a", "a", true},
	} {
		now, changed := parseRecord(c.annotation).compare(uses{secret("s"): c.optional}, func(source) (content, bool) {
			return content{digest: c.current}, c.current != ""
		})
		if len(now) != 1 || now[secret("s")] != c.want || len(changed) > 0 != c.restart {
			t.Errorf("%s: got %v and a restart for %v", name, now, changed)
		}
	}
}

func TestDigestTellsKeysFromValues(t *testing.T) {
	seen := map[digest]bool{}
	for _, data := range []map[string][]byte{nil, {"a": nil}, {"a": []byte("b")}, {"ab": nil}, {"a": nil, "b": nil}, {"a": []byte(`"b" 0 `)}} {
		d := digestOf("n", secret("s"), data)
		if seen[d] {
			t.Errorf("%q has the digest of other data", data)
		}
		seen[d] = true
	}
}

func TestRestartWaitsForQuietButNotForEver(t *testing.T) {
	const delay = 5 * time.Second
	for name, c := range map[string]struct{ editsFor, want time.Duration }{
		"one edit":     {0, delay},
		"a burst":      {3 * time.Second, 3*time.Second + delay},
		"steady edits": {time.Hour, maxDelays * delay},
	} {
		d, start := debouncer{delay, map[string]countdown{}}, time.Now()
		var waited time.Duration // it is asked each second, edit or not
		for d.remaining("web", fmt.Sprint(min(waited, c.editsFor)), start.Add(waited)) > 0 {
			waited += time.Second
		}
		if waited != c.want {
			t.Errorf("%s: restarted after %v, want %v", name, waited, c.want)
		}
	}
}
