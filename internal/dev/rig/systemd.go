package rig

import (
	"net"
	"path/filepath"
	"time"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

// FakeSystemd makes the balancer send its systemd notices to the test. Call it before
// Start. The returned function waits for the next notice, which must be the given one.
func (b *Balancer) FakeSystemd() (awaitNotice func(want string)) {
	b.t.Helper()
	path := filepath.Join(testbed.Dir(b.t), "notify")
	conn, err := net.ListenPacket("unixgram", path)
	Must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	b.Env = append(b.Env, "NOTIFY_SOCKET="+path)
	return func(want string) {
		b.t.Helper()
		Must(b.t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		text := make([]byte, 256)
		n, _, err := conn.ReadFrom(text)
		if string(text[:n]) != want {
			b.t.Fatalf("systemd got %q (%v), want %q", text[:n], err, want)
		}
	}
}
