package conf

import "testing"

func TestServerAddressEndsInItsPort(t *testing.T) {
	for address, want := range map[string]string{
		"10.0.0.1:80": "10.0.0.1:80", "[fd00::1]:80": "[fd00::1]:80", "fd00::1:80": "[fd00::1]:80", "::1:80": "[::1]:80",
		"fd00::1": "", ":::80": "", "fd00::1:+80": "", "ipv6@::1:80": "", "host:80": "", "": "",
	} {
		got := ""
		if at, ok := (Server{Address: address}).AddrPort(); ok {
			got = at.String()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", address, got, want)
		}
	}
}
