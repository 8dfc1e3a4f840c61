package balancer

import (
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// The states that a service of Type=notify reports.
const (
	systemdReady    = daemon.SdNotifyReady
	systemdStopping = daemon.SdNotifyStopping
)

// systemdNeeds asks systemd not to kill us for that long, whatever the unit's timeout is.
func systemdNeeds(d time.Duration) string {
	return fmt.Sprint("EXTEND_TIMEOUT_USEC=", d.Microseconds())
}

// notifySystemd reports a state to the service manager, if NOTIFY_SOCKET names one.
func notifySystemd(state string) error {
	if _, err := daemon.SdNotify(false, state); err != nil {
		return fmt.Errorf("tell systemd %s: %w", state, err)
	}
	return nil
}
