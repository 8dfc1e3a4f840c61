package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
)

func TestConfigWithABearerTokenIsClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	const token = "eyJhbGciOiJub25lIn0"
	app := rig.App("/shop", 1, "0_VHOST", "shop.test", "0_BACKEND_HTTP_OPTIONS", `  http-request set-header Authorization "Bearer `+token+`"`)
	b := rig.Serve(t, rig.Marathon(t, app))
	if !strings.Contains(b.Config(), token) {
		t.Fatalf("the config lacks the token:\n%s", b.Config())
	}
	info, err := os.Stat(b.ConfigPath())
	rig.Must(t, err)
	if info.Mode()&0o007 != 0 {
		t.Errorf("the config has the mode %v", info.Mode())
	}
	if shown := b.Stats("/_haproxy_getconfig").Get().Body; strings.Contains(shown, token) {
		t.Errorf("/_haproxy_getconfig shows the token:\n%s", shown)
	}
}

// Whoever reads "frontend ***_http_in" knows the password.
func TestPasswordThatIsAnOrdinaryWordLeavesNoGaps(t *testing.T) {
	t.Parallel()
	for _, password := range []string{"marathon", "admin", "shop1", "127.0.0.1"} {
		t.Run(password, func(t *testing.T) {
			t.Parallel()
			sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: password}, rig.App("/shop1", 1, "0_VHOST", "shop1.test"))
			b := rig.Serve(t, sim, "--auth-credentials", "lb:"+password, "--log-level", "debug")
			if shown := b.Stats("/_haproxy_getconfig").Get().Body; shown != b.Config() {
				t.Errorf("/_haproxy_getconfig differs from a config that holds no secret:\n%s", shown)
			}
			for place, text := range map[string]string{"the status": b.Stats("/_mlb/status").Get().Body, "the log": b.Log()} {
				if strings.Contains(text, "***") {
					t.Errorf("%s has a gap:\n%s", place, text)
				}
			}
		})
	}
}
