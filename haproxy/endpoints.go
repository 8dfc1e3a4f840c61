package haproxy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// ControlBackend leads from the stats port to the balancer.
const ControlBackend = "marathon_lb_control"

// luaEndpoints maps the services of the original's Lua scripts to our routes.
var luaEndpoints = map[string]string{
	"lua.getpids":       "/_haproxy_getpids",
	"lua.getconfig":     "/_haproxy_getconfig",
	"lua.getvhostmap":   "/_haproxy_getvhostmap",
	"lua.getappmap":     "/_haproxy_getappmap",
	"lua.signalmlbhup":  "/_mlb_signal/hup",
	"lua.signalmlbusr1": "/_mlb_signal/usr1",
}

func isOriginalScript(luaLoad []string) bool {
	return len(luaLoad) > 1 &&
		slices.Contains([]string{"getpids.lua", "getconfig.lua", "getmaps.lua", "signalmlb.lua"}, filepath.Base(luaLoad[1]))
}

// addEndpoints forwards the balancer's own URLs from the stats port to its
// socket.
func (h *head) addEndpoints(socket string) {
	h.edit("", replaceLua)
	address := "unix@" + socket
	if h.global("chroot")+h.global("user")+h.global("uid") != "" {
		// A worker in a chroot, or under another user, cannot open our socket file.
		name := "marathon-lb-" + shortHash(socket)
		socket, address = "@"+name, "abns@"+name
	}
	h.places.ControlSocket = socket
	if !slices.ContainsFunc(h.sections, func(s *conf.Section) bool { return s.Name == ControlBackend }) {
		h.sections = append(h.sections, conf.Sections(own("\nbackend "+ControlBackend+"\n  mode http\n"+
			"  http-request set-uri %[var(txn.endpoint)] if { var(txn.endpoint) -m found }\n"+
			conf.Directive("server control", conf.Quote(address))))...)
	}
}

// replaceLua routes an old head's Lua services to the balancer. It keeps their
// conditions, since a custom head may use other paths.
func replaceLua(s *conf.Section) *conf.Section {
	const chosen = "{ var(txn.endpoint) -m found }"
	// A Lua service ended rule processing, and took precedence over a stats page
	// at /. The replacement has to do the same.
	end := conf.Directive("http-request allow if", chosen)
	if s.Has("stats", "uri", "/") {
		end = conf.Directive("http-request set-uri * if", chosen) + end
	}
	configIsOpen := false
	edited := s.Edit(func(line string, _ conf.Origin) string {
		words := conf.RawWords(line)
		if len(words) < 3 || words[1] != "use-service" || luaEndpoints[words[2]] == "" {
			return line
		}
		configIsOpen = configIsOpen || words[2] == "lua.getconfig" && len(words) <= 5
		return conf.Directive(append([]string{"http-request set-var(txn.endpoint) str(" + luaEndpoints[words[2]] + ")"}, words[3:]...)...) + end
	})
	if edited == s {
		return s
	}
	condition := chosen
	if configIsOpen { // the status page reveals no more than the config does
		condition += " || { path /_mlb } || { path_beg /_mlb/ }"
	}
	return edited.Append(own(conf.Directive("use_backend", ControlBackend, "if", condition)))
}

// guardStats refuses all but the allowed networks. HAProxy answers its
// monitor-uri before any rule, so the health check stays open. So does readyPath.
func (h *head) guardStats(allowed []netip.Prefix) error {
	if len(allowed) == 0 {
		return nil
	}
	acl := []string{"acl marathon_lb_admin src"}
	for _, network := range allowed {
		acl = append(acl, network.String())
	}
	guarded := false
	h.edit("", func(s *conf.Section) *conf.Section {
		if s.Kind != "listen" && s.Kind != "frontend" || !isStatsListener(s) {
			return s
		}
		guarded = true
		rules := conf.SplitLongACL(conf.Directive(acl...))
		if leadsToReady(s) { // no later rule may turn the request into another
			rules += conf.Directive("http-request allow if !marathon_lb_admin { path", readyPath, "}")
		}
		return s.Prepend(rules + conf.Directive("http-request deny unless marathon_lb_admin"))
	})
	if !guarded {
		return errors.New("--admin-allow finds no stats listener to guard; name it `listen stats`, or drop the flag")
	}
	return nil
}

func isStatsListener(s *conf.Section) bool {
	return s.Name == "stats" || s.Has("stats") || s.Has("use_backend", ControlBackend)
}

// leadsToReady reports whether a section hands readyPath to the balancer, and not to a page of statistics.
func leadsToReady(s *conf.Section) bool {
	for args := range s.Directives("stats") {
		if len(args) > 1 && args[0] == "uri" && strings.HasPrefix(readyPath, args[1]) {
			return false
		}
	}
	return s.Has("use_backend", ControlBackend) && s.Contains("/_mlb")
}

const (
	healthPath = "/_haproxy_health_check"
	readyPath  = "/_mlb/ready"
)

// failHealthCheck has the health check answer 503 while the file holds "stopping". Call
// it last, since HAProxy warns of a `monitor fail` that follows other rules.
func (h *head) failHealthCheck(file string) {
	if file == "" {
		return
	}
	stopping := "{ str(stopping) -m str -f " + conf.Quote(file) + " }"
	inherited, found := false, false
	h.edit("", func(s *conf.Section) *conf.Section {
		switch {
		case s.Kind == "defaults":
			inherited = s.Has("monitor-uri")
		case s.Kind != "listen" && s.Kind != "frontend":
		case inherited || s.Has("monitor-uri"):
			found = true
			return s.Prepend(conf.Directive("monitor fail if", stopping))
		case s.Contains(healthPath):
			found = true
			return s.Prepend(conf.Directive("http-request return status 503 if { path", healthPath, "}", stopping))
		}
		return s
	})
	if !found {
		h.problems = append(h.problems, problem.Warn("", "HAPROXY_HEAD",
			"--shutdown-delay finds no health check to fail; add `monitor-uri "+healthPath+"` to the stats listener"))
	}
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:4])
}
