package haproxy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// The paths in the default head, which the options replace.
const (
	stockAdminSocket   = "/var/run/haproxy/socket"
	stockControlSocket = "/var/run/haproxy/marathon-lb.sock"
	stockStateFile     = "/var/state/haproxy/global"
)

// A new worker spreads its first health checks over max-spread-checks, in
// milliseconds. Reloads that come faster than that keep some from ever running.
const (
	checkSpread    = "2000"
	originalSpread = "15000"
)

// endlessReloads stands for "no limit", for which mworker-max-reloads has no word.
const endlessReloads = "2147483647"

var headOrigin = conf.Origin{Template: "HEAD"}

// A head is HAPROXY_HEAD with its extra lines, adapted to a current HAProxy and
// to the balancer's needs.
type head struct {
	sections []*conf.Section
	places   Places
	problems []problem.Problem
	mentions []mention
}

func (r *Renderer) newHead() (*head, error) {
	o := r.options
	e := r.newEmitter(nil)
	written := e.head("HEAD")
	h := &head{sections: e.sections(written...)}
	if e.fault != nil {
		return nil, fmt.Errorf("HAPROXY_HEAD: %w", e.fault.err)
	}
	for _, kind := range []string{"defaults", "global"} {
		if h.find(kind) < 0 {
			h.sections = slices.Insert(h.sections, h.find("global")+1, conf.Sections(own(kind+"\n"))...)
		}
	}
	if slices.ContainsFunc(conf.Sections(written...), func(s *conf.Section) bool { return s.Has("nbproc") }) {
		h.edit("global", without("cpu-map")) // it would pin all threads to the first process's CPU
	}
	if err := cmp.Or(h.addExtra(e, globalExtra, "global"), h.addExtra(e, defaultsExtra, "defaults")); err != nil {
		return nil, err
	}
	h.problems, h.mentions = e.problems, e.mentions
	h.edit("", func(s *conf.Section) *conf.Section { return o.Log.redirect(s.Edit(o.modernLine)) })
	h.addAdminSocket(cmp.Or(o.AdminSocket, stockAdminSocket))
	h.addReloadSettings(o)
	h.relaxLimits(o)
	if !r.hasCustomHead() && o.Version.AtLeast(2, 6) {
		// Without this, HAProxy loads the system's CA certificates for its HTTP
		// client on every check and reload. Only Lua and ACME use that client, and
		// our own head has neither.
		h.addGlobal("httpclient.ssl.verify none")
	}
	h.addEndpoints(cmp.Or(o.ControlSocket, stockControlSocket))
	h.noteFolders()
	if o.RetrySafeRequests {
		h.prepareRetries()
	}
	if err := h.guardStats(o.AdminAllow); err != nil {
		return nil, fmt.Errorf("HAPROXY_HEAD: %w", err)
	}
	h.failHealthCheck(o.StoppingFile)
	return h, nil
}

// localise puts the options' addresses, paths and settings into a default template.
func (o Options) localise(name, text string) string {
	swap := func(old, with string) {
		if with != "" {
			text = strings.Replace(text, " "+old, " "+conf.Quote(with), 1)
		}
	}
	switch name {
	case "HEAD":
		swap("0.0.0.0:9090", o.StatsBind)
		swap(stockAdminSocket, o.AdminSocket)
		swap(stockStateFile, o.StateFile)
		var options strings.Builder
		for _, option := range o.DefaultOptions {
			options.WriteString(conf.Directive("option", strings.Join(strings.Fields(option), " ")))
		}
		text = strings.Replace(text, "\nlisten stats", options.String()+"\nlisten stats", 1)
	case "HTTP_FRONTEND_HEAD":
		swap("*:80", o.HTTPBind)
	case "HTTP_FRONTEND_APPID_HEAD":
		swap("*:9091", o.AppIDBind)
	case "HTTPS_FRONTEND_HEAD", "HTTPS_GROUPED_FRONTEND_HEAD":
		swap("*:443", o.HTTPSBind)
	case "BACKEND_HTTP_OPTIONS":
		text = o.withForwardedProto(text)
	}
	return text
}

// modernLine drops or fixes a line of the head that cannot work here.
func (o Options) modernLine(line string, _ conf.Origin) string {
	words := conf.RawWords(line)
	switch first, second := wordAt(words, 0), wordAt(words, 1); {
	case first == "daemon", first == "debug",
		first == "hard-stop-after" && o.HardStopAfter > 0,
		first == "max-spread-checks" && second == originalSpread,
		first == "lua-load" && isOriginalScript(conf.Words(line)),
		o.NoPrometheus && second == "use-service" && wordAt(words, 2) == "prometheus-exporter":
		return ""
	case first == "option" && second == "redispatch" && len(words) == 2:
		// The plain form retries the same address a second later, even if the server is out
		// by then and another app has its port. This one chooses a server for each retry.
		return conf.Directive("option redispatch 1")
	case first == "bind", first == "stats" && second == "socket":
		if i := slices.Index(words, "process"); i > 1 { // removed from HAProxy along with nbproc
			return conf.Directive(slices.Delete(words, i, min(i+2, len(words)))...)
		}
	}
	return line
}

// wordAt returns "" past the last word.
func wordAt(words []string, i int) string {
	if i >= len(words) {
		return ""
	}
	return words[i]
}

// redirect sends what a section logs to /dev/log to the target.
func (target LogTarget) redirect(s *conf.Section) *conf.Section {
	if target == LogToSyslog {
		return s
	}
	drop := target == LogNowhere
	return s.Edit(func(line string, _ conf.Origin) string {
		words := conf.RawWords(line)
		switch {
		case len(words) < 2 || words[0] != "log" || words[1] != "/dev/log":
			return line
		case drop:
			return ""
		}
		drop = true // a second facility would print each line twice
		words[1] = "stdout"
		if !slices.Contains(words, "format") {
			at := 2
			if slices.Index(words, "len") == at { // HAProxy 2.6 wants the length first
				at = min(at+2, len(words))
			}
			words = slices.Insert(words, at, "format raw")
		}
		return conf.Directive(words...)
	})
}

// without returns an edit that drops the lines with these keywords.
func without(keywords ...string) func(*conf.Section) *conf.Section {
	return func(s *conf.Section) *conf.Section {
		return s.Edit(func(line string, _ conf.Origin) string {
			if slices.Contains(keywords, conf.Keyword(line)) {
				return ""
			}
			return line
		})
	}
}

func (h *head) find(kind string) int {
	return slices.IndexFunc(h.sections, func(s *conf.Section) bool { return s.Kind == kind })
}

func (h *head) defaults() []*conf.Section {
	return slices.DeleteFunc(slices.Clone(h.sections), func(s *conf.Section) bool { return s.Kind != "defaults" })
}

// edit changes each section of a kind, or every section if kind is empty.
func (h *head) edit(kind string, change func(*conf.Section) *conf.Section) {
	for i, s := range h.sections {
		if kind == "" || s.Kind == kind {
			h.sections[i] = change(s)
		}
	}
}

// globals returns the arguments of each global setting of a name.
func (h *head) globals(keyword string) [][]string {
	var all [][]string
	for _, s := range h.sections {
		if s.Kind == "global" {
			all = slices.AppendSeq(all, s.Directives(keyword))
		}
	}
	return all
}

// global returns the first argument of a global setting, or "".
func (h *head) global(keyword string) string {
	for _, args := range slices.Backward(h.globals(keyword)) {
		if len(args) > 0 {
			return args[0]
		}
	}
	return ""
}

func (h *head) addGlobal(words ...string) {
	i := h.find("global")
	h.sections[i] = h.sections[i].Append(own(conf.Directive(words...)))
}

// defaultGlobal adds a global setting, unless the head has its own.
func (h *head) defaultGlobal(keyword, value string) {
	if h.global(keyword) == "" {
		h.addGlobal(keyword, value)
	}
}

func own(text string) conf.Fragment { return conf.Fragment{Text: text, Origin: headOrigin} }

// addAdminSocket makes sure that there is a socket with admin level. If the
// head has one at that path with a lower level, it adds a second one rather
// than raise the level, since other users may be able to open the first.
func (h *head) addAdminSocket(path string) {
	h.places.AdminSocket = path
	for _, args := range h.globals("stats") {
		if len(args) < 2 || args[0] != "socket" || strings.TrimPrefix(args[1], "unix@") != path {
			continue
		}
		if i := slices.Index(args, "level"); i > 0 && wordAt(args, i+1) == "admin" {
			return
		}
		h.places.AdminSocket = path + "-admin"
	}
	h.addGlobal("stats socket", conf.Quote(h.places.AdminSocket), "mode 600 level admin expose-fd listeners")
}

// addReloadSettings adds the settings that keep a reload from losing requests,
// health checks or server state.
func (h *head) addReloadSettings(o Options) {
	h.defaultGlobal("server-state-file", conf.Quote(cmp.Or(o.StateFile, stockStateFile)))
	h.defaultGlobal("max-spread-checks", checkSpread)
	// HAProxy 3.4 cuts an old worker's connections at the 51st reload; 2.6 never does.
	h.defaultGlobal("mworker-max-reloads", endlessReloads)
	if o.HardStopAfter > 0 {
		h.addGlobal("hard-stop-after", strconv.FormatInt(max(1, o.HardStopAfter.Milliseconds()), 10)+"ms")
	}
	h.edit("defaults", func(s *conf.Section) *conf.Section {
		if !s.Has("load-server-state-from-file") {
			s = s.Append(own("  load-server-state-from-file global\n"))
		}
		if !s.Has("option", "idle-close-on-response") && !s.Has("no", "option", "idle-close-on-response") {
			s = s.Append(own("  option idle-close-on-response\n"))
		}
		return s
	})
}

func (h *head) noteFolders() {
	stateFile := h.global("server-state-file")
	if !filepath.IsAbs(stateFile) {
		stateFile = filepath.Join(h.global("server-state-base"), stateFile)
	}
	paths := []string{h.places.ControlSocket, h.global("pidfile"), stateFile}
	for _, args := range h.globals("stats") {
		if len(args) >= 2 && args[0] == "socket" {
			paths = append(paths, strings.TrimPrefix(args[1], "unix@"))
		}
	}
	for _, path := range paths {
		if filepath.IsAbs(path) && !slices.Contains(h.places.Folders, filepath.Dir(path)) {
			h.places.Folders = append(h.places.Folders, filepath.Dir(path))
		}
	}
}
