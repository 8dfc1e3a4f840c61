package conf

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// A Backend is what a backend or listen section says about its servers.
type Backend struct {
	Name    string
	Servers []Server
	// Static says why servers cannot be added at run time. It is empty if they can.
	Static string
	// Opaque is set if the servers and their names cannot be told from the text,
	// for example because of a repeated name or a server-template.
	Opaque bool

	settings []string // the other lines, normalised for comparison
}

// SameSettings reports whether two backends differ at most in their servers.
func SameSettings(a, b Backend) bool { return slices.Equal(a.settings, b.settings) }

// SameCheck reports whether two backends have the same settings for health checks.
func SameCheck(a, b Backend) bool { return slices.Equal(a.checkSettings(), b.checkSettings()) }

func (b Backend) checkSettings() []string {
	return slices.DeleteFunc(slices.Clone(b.settings), func(line string) bool {
		keyword, rest, _ := strings.Cut(strings.TrimPrefix(line, "no "), " ")
		if keyword == "option" || keyword == "timeout" {
			keyword, _, _ = strings.Cut(rest, " ")
		}
		return keyword != "default-server" && !strings.HasSuffix(keyword, "check") && !strings.HasSuffix(keyword, "chk")
	})
}

// Server finds a server by name.
func (b Backend) Server(name string) (Server, bool) {
	i := slices.IndexFunc(b.Servers, func(s Server) bool { return s.Name == name })
	if i < 0 {
		return Server{}, false
	}
	return b.Servers[i], true
}

// Backends yields the backends whose sections pass the filter, and reads no others.
func (d *Document) Backends(v Version, filter func(*Section) bool) iter.Seq[Backend] {
	return func(yield func(Backend) bool) {
		reader := BackendReader{Version: v}
		for _, s := range d.Sections {
			reader.Pass(s)
			if s.IsBackend() && filter(s) && !yield(reader.Read(s)) {
				return
			}
		}
	}
}

// BackendFinder returns a function that reads a backend by name, or returns the zero value. It
// keeps only the last one, since all backends of a large cluster take many megabytes once read.
func (d *Document) BackendFinder(v Version) func(name string) Backend {
	type place struct {
		section *Section
		reader  *BackendReader
	}
	places, reader := map[string]place{}, &BackendReader{Version: v}
	for _, s := range d.Sections {
		if s.IsBackend() {
			places[s.Name] = place{s, reader}
		} else if s.Kind == "defaults" || s.Kind == "resolvers" {
			reader = new(*reader) // the backends so far must not see it
			reader.Pass(s)
		}
	}
	var last Backend
	return func(name string) Backend {
		if p, found := places[name]; !found {
			return Backend{}
		} else if last.Name != name {
			last = p.reader.Read(p.section)
		}
		return last
	}
}

// IsBackend reports whether traffic can be routed to the section.
func (s *Section) IsBackend() bool { return s.Kind == "backend" || s.Kind == "listen" }

// Contains reports whether any line of the section holds the text.
func (s *Section) Contains(text string) bool {
	return slices.ContainsFunc(s.Fragments, func(f Fragment) bool { return strings.Contains(f.Text, text) })
}

// A BackendReader reads backends, and applies the defaults sections that came
// before them.
type BackendReader struct {
	Version   Version
	defaults  []inheritance
	resolvers []string
}

type inheritance struct {
	name string
	traits
}

// traits are what a section's settings mean for its servers.
type traits struct {
	balance, hash, reuse string // the last of each wins
	obstacle             string
	opaque               bool
	server               []Word // the options of default-server
}

// Pass records a section if it is a defaults or resolvers section. Call it for
// every section, in order.
func (r *BackendReader) Pass(s *Section) {
	if s.Kind == "resolvers" {
		r.resolvers = append(r.resolvers, s.Name)
	}
	if s.Kind != "defaults" {
		return
	}
	var t traits
	for line := range s.Lines() {
		if words, _ := Split(line); OpensSection(line) {
			t = r.inherit(words, traits{})
		} else if len(words) > 0 {
			t.set(words, r.Version)
		}
	}
	r.defaults = append(r.defaults, inheritance{s.Name, t})
}

// inherit returns the traits of the defaults that a section's first line names.
func (r *BackendReader) inherit(header []Word, otherwise traits) traits {
	if n := len(header); n >= 3 && header[n-2].Value == "from" {
		for _, d := range slices.Backward(r.defaults) {
			if d.name == header[n-1].Value {
				return d.traits
			}
		}
	}
	return otherwise
}

// Read reads a backend or listen section.
func (r *BackendReader) Read(s *Section) Backend {
	b := Backend{Name: s.Name}
	var t traits
	if n := len(r.defaults); n > 0 {
		t = r.defaults[n-1].traits
	}
	for line := range s.Lines() {
		words, _ := Split(line)
		switch {
		case len(words) == 0:
			continue
		case words[0].Value == "server":
			server, obstacle := r.readServer(words[1:], t.server)
			b.Servers, t.obstacle = append(b.Servers, server), cmp.Or(t.obstacle, obstacle)
			continue
		case OpensSection(line):
			t = r.inherit(words, t)
		default:
			t.set(words, r.Version)
		}
		b.addSetting(words)
	}
	unnamed := b.namingObstacle()
	b.Opaque = t.opaque || unnamed != ""
	if obstacle := cmp.Or(unnamed, t.balanceObstacle(b.Servers), t.obstacle, t.reuseObstacle()); obstacle != "" {
		b.Static = obstacle + " cannot take servers at run time"
	}
	return b
}

// addSetting keeps only the last copy of a line that sets a value, since server
// templates repeat such lines for each server.
func (b *Backend) addSetting(words []Word) {
	line := joinRaw(words)
	switch words[0].Value {
	case "timeout", "option", "no", "retries", "balance", "hash-type", "mode", "fullconn", "http-reuse":
		b.settings = slices.DeleteFunc(b.settings, func(earlier string) bool { return earlier == line })
	}
	b.settings = append(b.settings, line)
}

func (b *Backend) namingObstacle() string {
	if !IsName(b.Name) {
		return "a name with special characters"
	}
	seen := make(map[string]bool, len(b.Servers))
	for _, s := range b.Servers {
		if !IsName(s.Name) {
			return "a server name with special characters"
		}
		if seen[s.Name] {
			return "the repeated server line " + s.Name
		}
		seen[s.Name] = true
	}
	return ""
}

func (t *traits) set(words []Word, v Version) {
	name := settingName(words)
	switch keyword := words[0].Value; keyword {
	case "balance":
		t.balance = name
		return
	case "hash-type":
		t.hash = name
		return
	case "http-reuse":
		t.reuse = name
		return
	case "default-server":
		t.server = slices.Concat(t.server, words[1:])
	case "server-template", "disabled", ".if", ".elif", ".else", ".endif":
		t.opaque = true
	}
	if allowed, listed := runtimeSettings[name]; !listed || !allowed.appliesTo(v) {
		t.obstacle = cmp.Or(t.obstacle, mention(name)+versionNote(allowed))
	} else if slices.ContainsFunc(words, fetchesServer) {
		t.obstacle = cmp.Or(t.obstacle, "a rule that names a server")
	}
}

// fetchesServer finds fetches such as srv_is_up(name), which keep a reference
// to their server.
func fetchesServer(w Word) bool {
	_, rest, found := strings.Cut(w.Value, "srv_")
	return found && strings.HasPrefix(strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz_"), "(")
}

// settingName returns a line's keyword, with its first argument where that
// decides what the line does.
func settingName(words []Word) string {
	if words[0].Value == "no" && len(words) > 1 {
		words = words[1:]
	}
	name := words[0].Value
	if len(words) > 1 && (name == "option" || name == "balance" || name == "hash-type" || name == "http-reuse") {
		argument, _, _ := strings.Cut(words[1].Value, "(")
		return name + " " + argument
	}
	return name
}

func (t *traits) balanceObstacle(servers []Server) string {
	allowed, listed := runtimeSettings[cmp.Or(t.balance, "balance")]
	if _, consistent := runtimeSettings[t.hash]; !listed || allowed.hashed && !consistent {
		return mention(t.balance)
	}
	// These algorithms choose by server id, and the ids that HAProxy picks depend
	// on the order in which servers were added.
	if (allowed.hashed || t.balance == "balance first") && slices.ContainsFunc(servers, func(s Server) bool { return s.ID == "" }) {
		return t.balance + " without server ids"
	}
	return ""
}

func (t *traits) reuseObstacle() string {
	if _, listed := runtimeSettings[t.reuse]; listed || t.reuse == "" {
		return ""
	}
	return mention(t.reuse)
}

// joinRaw writes a line without its spacing and comment. It keeps the quotes,
// which decide whether variables expand.
func joinRaw(words []Word) string { return strings.Join(rawOf(words), " ") }
