package labels

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/marathonlb/marathon-lb/marathon"
)

func TestServerNames(t *testing.T) {
	for _, c := range [][3]string{
		{"127.0.0.1", "127.0.0.1:80", "127_0_0_1_80"},
		{"agent-1.test", "127.0.0.1:80", "agent-1_test_127_0_0_1_80"},
		{"::1", "[::1]:80", "__1_80"},
		{"a b\n#", "127.0.0.1:80", "a_b___127_0_0_1_80"},
	} {
		if got := ServerName(c[0], netip.MustParseAddrPort(c[1])); got != c[2] {
			t.Errorf("%q at %s is named %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

// The ids and the cookie were worked out with Python's hashlib. Two of the names collide.
func TestServersAreSortedAndKeepTheirIDs(t *testing.T) {
	out, unresolved, draining := task("out", "127.0.0.1", 1), task("unresolved", "x", 2), task("a-draining", "127.0.0.1", 31005)
	out.Out, unresolved.Addr, draining.Draining = "killed", netip.Addr{}, true
	list := servers([]Task{
		task("named", "agent-1.test", 80), task("second", "127.0.0.1", 31046), draining, task("first", "127.0.0.1", 31005),
		out, unresolved, task("portless", "127.0.0.1"),
	}, map[*marathon.App]version{nil: {checkIndex: -1}})
	var got []string
	for _, s := range list {
		got = append(got, fmt.Sprint(s.TaskID, " ", s.ID))
	}
	if want := []string{"first 23106", "second 26251", "named 12894"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if got := list[2].Cookie(); got != "b75056a2a4" {
		t.Errorf("the cookie is %s", got)
	}
}
