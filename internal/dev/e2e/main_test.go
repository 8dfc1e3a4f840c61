package e2e

import (
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// withAndWithoutMaps runs a test in parallel for both ways of routing.
func withAndWithoutMaps(t *testing.T, test func(t *testing.T, flags ...string)) {
	t.Parallel()
	for name, flags := range map[string][]string{"rules": nil, "maps": {"--haproxy-map"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, flags...)
		})
	}
}
