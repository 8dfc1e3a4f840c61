package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/dev/testbed"
)

const statsPage = `# pxname,svname,qcur,scur,status,
team_shop_80,a,0,1,UP,
team_shop_10051,b,0,0,no check,
team_shop_2_80,of-another-app,0,0,UP,
team_shop-blue_80,of-another-app,0,0,UP,
stats,of-another-app,0,0,UP,
`

// statsPort serves a statistics page, and answers for the processes as given.
func statsPort(t *testing.T, address string, pidsStatus int, pids string) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case user != "admin" || password != "hunter2" || !strings.HasPrefix(r.Host, "lb.test:"):
			w.WriteHeader(http.StatusUnauthorized)
		case r.RequestURI == "/haproxy?stats;csv":
			fmt.Fprint(w, statsPage)
		default:
			w.WriteHeader(pidsStatus)
			fmt.Fprint(w, pids)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
}

func readBalancers(t *testing.T, port int, addresses ...string) ([]report, error) {
	t.Helper()
	b, err := newBalancers(Options{
		Balancers: []string{fmt.Sprintf("http://admin:hunter2@lb.test:%d/", port)},
		LookupHost: func(context.Context, string) (addrs []netip.Addr, err error) {
			if len(addresses) == 0 {
				return nil, errors.New("no such host")
			}
			for _, text := range addresses {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
	}, "/team/shop")
	if err != nil {
		t.Fatal(err)
	}
	return b.read(t.Context())
}

func TestEveryAddressOfTheNameIsABalancer(t *testing.T) {
	port := testbed.Port(t)
	statsPort(t, fmt.Sprint("127.0.0.1:", port), http.StatusOK, "1 2")
	statsPort(t, fmt.Sprint("127.0.0.2:", port), http.StatusOK, "1 2 3 4\n")
	reports, err := readBalancers(t, port, "127.0.0.2", "::1", "::ffff:127.0.0.1", "127.0.0.1")
	if err != nil || len(reports) != 2 || reports[0].oldWorkers != 0 || reports[1].oldWorkers != 2 || reports[0].noPIDs {
		t.Fatalf("got %+v, %v", reports, err)
	}
	if got := slices.Sorted(maps.Keys(reports[1].servers)); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the group's servers are %q", got)
	}
	for want, addresses := range map[string][]string{"the balancer at 127.0.0.3:": {"127.0.0.1", "127.0.0.3"}, "no such host": nil} {
		_, err := readBalancers(t, port, addresses...)
		if statusOf(err) != statusBalancer || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBalancerMayLackItsListOfProcesses(t *testing.T) {
	for status, wantNoPIDs := range map[int]bool{200: true, 403: true, 404: true, 503: true, 500: false} {
		port := testbed.Port(t)
		statsPort(t, fmt.Sprint("127.0.0.1:", port), status, "<html> 1 2 3 </html>")
		reports, err := readBalancers(t, port, "127.0.0.1")
		if wantNoPIDs != (err == nil) || wantNoPIDs && (!reports[0].noPIDs || reports[0].oldWorkers != 0) {
			t.Errorf("status %d: got %+v, %v", status, reports, err)
		}
	}
}
