package state

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/marathon"
)

// onAgents returns an app with a task on each agent, named after it.
func onAgents(id string, hosts ...string) marathon.App {
	a := app(id, hosts...)
	for i, host := range hosts {
		a.Tasks[i].Host = host
	}
	return a
}

// asks lets time pass, and compares the names that are then due.
func (s *scene) asks(after time.Duration, want string) {
	s.t.Helper()
	s.now = s.now.Add(after)
	hosts, _ := s.Lookups(s.now)
	slices.Sort(hosts)
	equal(s.t, "lookups", strings.Join(hosts, " "), want)
}

func (s *scene) answer(host string, texts ...string) (changed bool) {
	var addrs []netip.Addr
	for _, text := range texts {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return s.Resolved(host, addrs, s.now)
}

func (s *scene) dials(want string) {
	s.t.Helper()
	equal(s.t, "address", s.Apps()[0].Tasks[0].Addr.String(), want)
}

func TestAddressesThatNeedNoLookup(t *testing.T) {
	for name, test := range map[string]struct {
		host, ip  string
		container bool
		want      string
	}{
		"IPv4 agent":         {host: "127.0.0.7", want: "127.0.0.7"},
		"IPv6 agent":         {host: "::1", want: "::1"},
		"mapped agent":       {host: "::ffff:127.0.0.7", want: "127.0.0.7"},
		"no agent":           {want: outNoHost},
		"own address":        {host: "agent", ip: "127.0.0.8", container: true, want: "127.0.0.8"},
		"no own address yet": {host: "agent", container: true, want: outNoAddress},
		"address with zone":  {host: "agent", ip: "::1%a\nb", container: true, want: outNoAddress},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{})
			s.list(marathon.App{ID: "/a", IPPerTask: test.container, Tasks: []marathon.Task{{Host: test.host, IP: test.ip}}})
			s.asks(0, "")
			if why := s.Apps()[0].Tasks[0].Why(); why != test.want {
				s.dials(test.want)
			}
		})
	}
}

func TestAddressExpiresAndStandsUntilAnotherComes(t *testing.T) {
	s := newScene(t, Options{})
	s.list(onAgents("/a", "one"))
	s.serves("/a[]")
	s.asks(0, "one")
	s.asks(time.Second, "")
	equal(t, "news", s.answer("one", "::1", "127.0.0.3", "127.0.0.2"), true)
	s.dials("127.0.0.2")

	s.asks(addressLifetime-1, "")
	s.asks(1, "one")
	equal(t, "news from a failure", s.answer("one"), false)
	s.list(onAgents("/a", "one"))
	s.dials("127.0.0.2")

	s.asks(lookupRetry, "one")
	equal(t, "news", s.answer("one", "127.0.0.4"), true)
	s.dials("127.0.0.4")
}

func TestAddressFromBeforeARestartStands(t *testing.T) {
	s := newScene(t, Options{LastAddress: func(string) netip.Addr { return netip.MustParseAddr("127.0.0.9") }})
	s.list(onAgents("/a", "one"))
	s.asks(0, "one")
	s.answer("one")
	s.dials("127.0.0.9")
}

func TestOnlyAgentsWithOurTasksAreLookedUp(t *testing.T) {
	s := newScene(t, Options{})
	ours, theirs := onAgents("/a", "runs", "starts", "failed"), onAgents("/b", "theirs")
	ours.Tasks[1].State, ours.Tasks[2].State = "TASK_STAGING", "TASK_FAILED"
	theirs.Labels = map[string]string{"HAPROXY_GROUP": "other"}
	s.list(ours, theirs)
	s.asks(0, "runs starts")
	s.answer("runs", "127.0.0.2")
	s.answer("starts", "127.0.0.3")
	s.serves("/a[runs] /b[]")

	s.now = s.now.Add(time.Second)
	s.list(onAgents("/a", "starts"))
	s.serves("/a[starts]")
	s.asks(addressLifetime, "starts")
}

func TestAgentsThatAListOfAppsDoesNotCoverStayInUse(t *testing.T) {
	s := newScene(t, Options{})
	s.list()
	old := s.NewStamp()
	s.pods(onAgents("/p", "of-pod"))
	s.one(s.NewStamp(), onAgents("/a", "of-newer-app"))
	s.now = s.now.Add(time.Second)
	s.listAt(old)
	s.asks(0, "of-newer-app of-pod")
}

func TestAgentWithTasksIsNeverEvicted(t *testing.T) {
	s, a := newScene(t, Options{CacheCapacity: 1}), onAgents("/a", "one", "three", "two")
	s.list(a)
	s.asks(0, "one three two")
	for _, task := range a.Tasks {
		s.answer(task.Host, "127.0.0.2")
	}
	s.list(a)
	s.serves("/a[one three two]")
}
