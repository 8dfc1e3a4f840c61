package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/marathonsim"
	"github.com/marathonlb/marathon-lb/internal/dev/rig"
	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

func TestPasswordsAndHashesReachNoLogOrStatsRoute(t *testing.T) {
	t.Parallel()
	const password, digest = "marathon-password", "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789./AbCdE"
	guarded := func(name string, labels ...string) marathonsim.App {
		return rig.WebApp("/"+name, 1, append(labels, "0_AUTH", "staff:ada:$5$salt$"+digest)...)
	}
	sim := rig.MarathonWith(t, marathonsim.Options{User: "lb", Password: password}, guarded("first"),
		guarded("refused", "0_USERLIST_HEAD", "userlist user_{backend}\n  user {user} {passwd}"))
	b := rig.Serve(t, sim, "--auth-credentials", "lb:"+password, "--log-level", "debug")
	rig.Must(t, sim.Deploy(guarded("second")))
	b.HTTP("second.test", "/").AwaitStatus(401)
	b.AwaitError("/refused", "HAPROXY_0_USERLIST_HEAD")
	if !strings.Contains(b.Config(), digest) {
		t.Fatal("the config itself lacks the hash")
	}
	shown := map[string]string{"the log": b.Log() + b.Stdout()}
	for _, path := range []string{"/_haproxy_getconfig", "/haproxy?stats", "/_mlb/", "/_mlb/status", "/_mlb/metrics"} {
		shown[path] = b.Stats(path).Get().Body
	}
	for place, text := range shown {
		for _, secret := range []string{password, digest, base64.StdEncoding.EncodeToString([]byte("lb:" + password))} {
			if strings.Contains(text, secret) {
				t.Errorf("%s shows %s", place, secret)
			}
		}
	}
}

func TestKeysSocketsAndHashesAreClosedToOtherUsers(t *testing.T) {
	t.Parallel()
	const hash = "$6$salt$SecretHashSecretHash"
	sim := rig.Marathon(t, rig.WebApp("/shop", 1, "0_AUTH", "realm:alice:"+hash))
	b := rig.New(t, sim)
	b.Wrapper = []string{"sh", "-c", `umask 0 && exec "$@"`, "sh"}
	b.Serve()
	b.Deploy(rig.WebApp("/bad", 1, "0_BALANCE", "fastest"))
	b.AwaitError("/bad", "HAPROXY_0_BALANCE")
	b.AddApp("/blog")

	var secrets []string
	testbed.Eventually(t, func() error { // a temporary file may go while we look
		secrets = nil
		return filepath.WalkDir(b.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			text, _ := os.ReadFile(path)
			if err == nil && (entry.Type() == fs.ModeSocket || strings.Contains(string(text), hash) || strings.Contains(string(text), "PRIVATE KEY")) {
				if secrets = append(secrets, path); info.Mode()&0o007 != 0 {
					t.Errorf("%s has mode %v", path, info.Mode())
				}
			}
			return err
		})
	})
	for _, name := range []string{"/socket", "/master.sock", "/marathon-lb.sock", "/self-signed.pem", "/refused/", "/archive/", b.ConfigPath()} {
		if !strings.Contains(strings.Join(secrets, " "), name) {
			t.Errorf("%s is not among %q", name, secrets)
		}
	}
	b.WantNotLogged("SecretHash")
}
