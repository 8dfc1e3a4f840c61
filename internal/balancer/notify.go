package balancer

import (
	"fmt"
	"net"
	"time"
)

// The states that a service of Type=notify reports.
const (
	systemdReady    = "READY=1"
	systemdStopping = "STOPPING=1"
)

// notifySystemd reports a state to the service manager, if there is one.
func notifySystemd(sys System, state string) error {
	socket := sys.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second)) // fails only where Write does
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		return fmt.Errorf("tell systemd %s: %w", state, err)
	}
	return nil
}
