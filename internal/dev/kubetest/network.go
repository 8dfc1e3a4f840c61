package kubetest

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// PodsV4 and PodsV6 start the addresses that pods and nodes may have. Any digit from 1 to 9 can follow.
const (
	PodsV4 = "192.0.2."
	PodsV6 = "2001:db8::"
)

const (
	inOwnNetwork = "KUBETEST_OWN_NETWORK"
	setUpNetwork = `PATH=$PATH:/usr/sbin:/sbin && ip link set lo up && for n in 1 2 3 4 5 6 7 8 9; do
		ip address add ` + PodsV4 + `$n/32 dev lo && ip address add ` + PodsV6 + `$n/128 dev lo nodad || exit; done`
)

var errNoNetwork error

// EnterOwnNetwork starts the test binary again in a network namespace, whose loopback device has
// the addresses of pods. An EndpointSlice cannot hold a loopback address, and HAProxy must
// dial no real one. It returns if this is the second start, or if the system does not allow it.
//
// Nothing can be downloaded in there, so it first gets the modules of the packages that tests build.
func EnterOwnNetwork(packages ...string) {
	if os.Getenv(inOwnNetwork) != "" {
		return
	}
	unshare := []string{"unshare", "--map-root-user", "--net", "sh", "-c"}
	probe := exec.Command(unshare[0], append(unshare[1:], setUpNetwork)...)
	for _, cmd := range []*exec.Cmd{probe, exec.Command("go", append([]string{"list", "-deps"}, packages...)...)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			errNoNetwork = fmt.Errorf("%s: %w: %s", cmd.Args[0], err, out)
			return
		}
	}
	args := append(append(unshare, setUpNetwork+` && exec "$0" "$@"`), os.Args...)
	errNoNetwork = syscall.Exec(probe.Path, args, append(os.Environ(), inOwnNetwork+"=1"))
}

// NeedOwnNetwork skips a test unless EnterOwnNetwork has worked. With CI=true it fails the test.
func NeedOwnNetwork(t testing.TB) {
	t.Helper()
	if os.Getenv(inOwnNetwork) != "" {
		return
	}
	message := fmt.Sprintf("no network namespace for the pods, which takes unshare, ip and user namespaces (%v)", errNoNetwork)
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
}
