package haproxy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/templates"
)

// headWith prepares a head; empty text means the default one.
func headWith(t *testing.T, text string, o Options) (*head, error) {
	t.Helper()
	set, err := templates.Load(func(name string) string { return map[string]string{"HAPROXY_HEAD": text}[name] })
	if err != nil {
		t.Fatal(err)
	}
	o.Templates = set
	r, err := NewRenderer(o)
	if err != nil {
		return nil, err
	}
	return r.head, nil
}

func headText(sections []*conf.Section) string {
	return string((&conf.Document{Sections: sections}).Bytes())
}

func TestHeadIsAdapted(t *testing.T) {
	const lua = "listen stats\n  http-request use-service lua.getconfig if "
	for name, c := range map[string]struct {
		head       string
		options    Options
		has, lacks []string
	}{
		"the default follows the options": {
			options: Options{StatsBind: "127.0.0.1:1", AdminSocket: "/a b/s", StateFile: "/s/f", DefaultOptions: []string{"forceclose"}, NoPrometheus: true},
			has:     []string{"bind 127.0.0.1:1\n", "stats socket '/a b/s' ", "server-state-file /s/f\n", "option httpclose\n", "idle-close-on-response"},
			lacks:   []string{stockAdminSocket, stockStateFile, "prometheus"}},
		"what the supervisor cannot have goes": {head: "global\n  daemon\n  debug\n  nbproc 2\n  cpu-map 2 1\n  stats socket /s process 2 mode 600\nlisten l\n  bind :1 process 1\n",
			has: []string{"stats socket /s mode 600\n", "bind :1\n"}, lacks: []string{"daemon", "debug", "nbproc", "cpu-map", "process"}},
		"threads keep their CPUs":         {head: "global\n  cpu-map auto:1/1-2 0-1\n", has: []string{"cpu-map"}},
		"only the original's scripts go":  {head: "global\n  lua-load /x/getpids.lua\n  lua-load /x/own.lua\n", has: []string{"own.lua"}, lacks: []string{"getpids"}},
		"an open config opens the status": {head: lua + "c\n", has: []string{"str(/_haproxy_getconfig) if c\n", "/_mlb/"}, lacks: []string{"lua."}},
		"a guarded config does not":       {head: lua + "c trusted\n", has: []string{"if c trusted\n"}, lacks: []string{"/_mlb/"}},
		"missing sections are added":      {head: "listen l\n", has: []string{"global\n  stats socket", "defaults\n  load-server-state-from-file global\n"}},
		"own choices are kept": {head: "defaults\n  no option idle-close-on-response\n  load-server-state-from-file none\n",
			lacks: []string{"  option idle-close", "from-file global"}},
		"reloads cut no worker and starve no check": {has: []string{"mworker-max-reloads 2147483647\n", "max-spread-checks 2000\n"}},
		"nor under the original's head": {head: "global\n  max-spread-checks 15000\n",
			has: []string{"mworker-max-reloads 2147483647\n", "max-spread-checks 2000\n"}, lacks: []string{"15000"}},
		"own limits are kept": {head: "global\n  max-spread-checks 9s\n  mworker-max-reloads 0\n",
			has: []string{"max-spread-checks 9s\n", "mworker-max-reloads 0\n"}, lacks: []string{"checks 2000", "2147483647"}},
		"our child takes the descriptors that it needs": {head: "global\n  ulimit-n 99\n", options: Options{DescriptorLimit: 1024},
			has: []string{"no strict-limits\n"}, lacks: []string{"ulimit-n"}},
		"another HAProxy keeps its limits": {head: "global\n  ulimit-n 99\n  strict-limits\n", has: []string{"ulimit-n 99\n"}, lacks: []string{"no strict"}},
		"the flag's hard stop wins": {head: "global\n  hard-stop-after 1h\n", options: Options{HardStopAfter: time.Second},
			has: []string{"hard-stop-after 1000ms"}, lacks: []string{"1h"}},
		"the log goes to stdout once": {options: Options{Log: LogToStdout}, has: []string{"log stdout format raw local0\n"}, lacks: []string{"local1"}},
		"and keeps its length and level": {head: "global\n  log /dev/log len 4096 local0 info\n  log 127.0.0.1 local2\n", options: Options{Log: LogToStdout},
			has: []string{"log stdout len 4096 format raw local0 info\n", "local2"}},
		"no syslog, no log": {options: Options{Log: LogNowhere}, lacks: []string{"/dev/log", "stdout"}},
		"only a listener with a health check fails it": {head: "listen a\n  monitor-uri /up\nlisten b\n", options: Options{StoppingFile: "/my state/stopping"},
			has: []string{"listen a\n  monitor fail if { str(stopping) -m str -f '/my state/stopping' }\n"}, lacks: []string{"listen b\n  monitor"}},
		"the guard comes first": {head: "frontend admin\n  http-request allow\n  stats enable\n", options: Options{AdminAllow: []netip.Prefix{netip.MustParsePrefix("::1/128")}},
			has: []string{"admin\n  acl marathon_lb_admin src ::1/128\n  http-request deny unless marathon_lb_admin\n  http-request allow"}},
	} {
		h, err := headWith(t, c.head, c.options)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		text := headText(h.sections)
		holds := func(part string) bool { return strings.Contains(text, part) }
		if slices.ContainsFunc(c.lacks, holds) || slices.ContainsFunc(c.has, func(part string) bool { return !holds(part) }) {
			t.Errorf("%s: want %q and none of %q in:\n%s", name, c.has, c.lacks, text)
		}
	}
}

func TestHeadDecidesSocketsAndFolders(t *testing.T) {
	o := Options{AdminSocket: "/run/lb/s", ControlSocket: "/run/lb/c", StateFile: "/run/lb/state"}
	for globals, want := range map[string]Places{
		"stats socket /run/lb/s level admin": {"/run/lb/s", "/run/lb/c", []string{"/run/lb"}},
		"stats socket unix@/run/lb/s":        {"/run/lb/s-admin", "/run/lb/c", []string{"/run/lb"}},
		"user nobody":                        {"/run/lb/s", "@marathon-lb-" + shortHash("/run/lb/c"), []string{"/run/lb"}},
		"pidfile /p/pid\nserver-state-base /b/\nserver-state-file f\nstats socket /own/s\nstats socket 127.0.0.1:1": {
			"/run/lb/s", "/run/lb/c", []string{"/run/lb", "/p", "/b", "/own"}},
	} {
		h, err := headWith(t, "global\n"+globals, o)
		if err != nil {
			t.Fatal(err)
		}
		if got := h.places; got.AdminSocket != want.AdminSocket || got.ControlSocket != want.ControlSocket || !slices.Equal(got.Folders, want.Folders) {
			t.Errorf("%q gives %+v, want %+v", globals, got, want)
		}
	}
}

func TestUnusableHeadIsRefusedWithAHint(t *testing.T) {
	guarded := Options{AdminAllow: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	for text, want := range map[string]string{"global\n": "name it `listen stats`", "listen stats\n  reqallow ^A:\n": "use http-request allow"} {
		if _, err := headWith(t, text, guarded); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestMaxconnGivesWayToTheDescriptorLimit(t *testing.T) {
	h, err := headWith(t, "", Options{})
	if err != nil {
		t.Fatal(err)
	}
	for limit, kept := range map[int]bool{4096: false, 100_000: false, 1 << 20: true, 0: true} {
		sections, notice := h.fitted(limit, 10)
		if text := headText(sections); strings.Contains(text, "maxconn 50000") != kept || (notice == "") != kept || !strings.Contains(text, "maxconn 10000") {
			t.Errorf("a limit of %d gives %q and:\n%s", limit, notice, text)
		}
	}
}

func TestOnlyOurOwnHeadSkipsTheHTTPClientsCACertificates(t *testing.T) {
	for text, skipped := range map[string]bool{"": true, "global\n  lua-load /etc/own.lua\n": false} {
		h, err := headWith(t, text, Options{Version: conf.Oldest})
		if err != nil {
			t.Fatal(err)
		}
		if got := headText(h.sections); strings.Contains(got, "httpclient.ssl.verify none") != skipped {
			t.Errorf("the head %q gives:\n%s", text, got)
		}
	}
}

func TestHeadWithNoHealthCheckToFailGetsAWarning(t *testing.T) {
	h, err := headWith(t, "listen stats\n  stats enable\n", Options{StoppingFile: "/s/stopping"})
	if err != nil || len(h.problems) != 1 || !strings.Contains(h.problems[0].Message, "monitor-uri") {
		t.Errorf("got %v, %v", h, err)
	}
}
