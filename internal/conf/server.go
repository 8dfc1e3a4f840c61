package conf

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Server is what a server line says.
type Server struct {
	Name, Address string
	// ID is empty if HAProxy picks one. No reload is made for an id alone: in a large
	// backend, servers that come and go shift the ids of others.
	ID string
	// Options are those that give a server added at run time the behaviour that
	// the line has in a config file. They never include "disabled" or the id.
	Options string
	Checked bool
	// Rise and Fall are how many checks in a row bring the server up and down, or 0 for the default.
	Rise, Fall int
	Drained    bool // the line says "disabled"
}

// AddrPort returns the server's address, if that is an IP address and a port.
func (s Server) AddrPort() (netip.AddrPort, bool) {
	address := s.Address
	// HAProxy takes what follows the last colon for the port, so IPv6 needs no brackets.
	if colon := strings.LastIndexByte(address, ':'); colon > 0 && address[0] != '[' && strings.Contains(address[:colon], ":") {
		address = "[" + address[:colon] + "]" + address[colon:]
	}
	at, err := netip.ParseAddrPort(address)
	return at, err == nil && at.Port() != 0 && at.Addr().Zone() == "" && !at.Addr().IsUnspecified()
}

// Same reports whether two servers differ at most in their id and in being drained.
func (s Server) Same(other Server) bool {
	return s.Name == other.Name && s.Address == other.Address && s.Options == other.Options
}

// readServer reads the words that follow "server", on top of what default-server
// has set. It also says what keeps the server from being added at run time.
func (r *BackendReader) readServer(words, inherited []Word) (s Server, obstacle string) {
	if len(words) < 2 {
		return Server{}, "a server line without an address"
	}
	s.Name, s.Address = words[0].Value, words[1].Raw
	// The Runtime API ignores default-server, so its options are spelled out.
	options := slices.Concat(inherited, words[2:])
	if _, ok := s.AddrPort(); !ok {
		s.readOptions(options, r.Version)
		return s, "a server address that is not an IP address and port"
	}
	options, doubt := r.forSocket(options)
	obstacle = cmp.Or(s.readOptions(options, r.Version), doubt)
	return s, obstacle
}

// forSocket drops the options that are only for host names. It also says if the
// Runtime API might accept the rest although a config with them would not load.
func (r *BackendReader) forSocket(options []Word) (kept []Word, obstacle string) {
	const otherWords = 7 // add server, the name, the address, and implied options
	if len(options)+otherWords > MaxWords {
		return options, "a server line with that many words"
	}
	kept = make([]Word, 0, len(options))
	for len(options) > 0 {
		name, allowed, length := options[0].Value, runtimeOptions[options[0].Value], 1
		if allowed.value {
			length = min(2, len(options))
		}
		value := options[length-1].Value
		doubtful := allowed.values != nil && !allowed.values.MatchString(value) || name == "resolvers" && !slices.Contains(r.resolvers, value)
		if doubtful {
			obstacle = cmp.Or(obstacle, "this value of server option "+name)
		}
		if doubtful || !allowed.forNames {
			kept = append(kept, options[:length]...)
		}
		options = options[length:]
	}
	return kept, obstacle
}

func (s *Server) readOptions(words []Word, v Version) (obstacle string) {
	options, has := make([]string, 0, len(words)+2), map[string]bool{}
	for i := 0; i < len(words); i++ {
		name := words[i].Value
		has[name] = true
		s.setFlag(name)
		if i+1 < len(words) {
			s.setValue(name, words[i+1].Value)
		}
		switch name {
		case "id":
			i++
			continue
		case "disabled":
			continue
		}
		options = append(options, words[i].Raw)
		allowed, listed := runtimeOptions[name]
		if !listed || !allowed.appliesTo(v) {
			obstacle = cmp.Or(obstacle, "server option "+mention(name)+versionNote(allowed))
		}
		if allowed.value && i+1 < len(words) {
			i++
			options = append(options, words[i].Raw)
		}
	}
	s.Options = strings.Join(append(options, impliedOptions(has)...), " ")
	if !isLiteral(s.Options + s.ID) {
		obstacle = cmp.Or(obstacle, "a server option with quotes or special characters")
	}
	return obstacle
}

func (s *Server) setFlag(option string) {
	switch option {
	case "check", "no-check":
		s.Checked = option == "check"
	case "disabled", "enabled":
		s.Drained = option == "disabled"
	}
}

func (s *Server) setValue(option, value string) {
	switch option {
	case "id":
		s.ID = value
	case "rise":
		s.Rise, _ = strconv.Atoi(value)
	case "fall":
		s.Fall, _ = strconv.Atoi(value)
	}
}

// impliedOptions returns the health check options that a config file implies
// but the Runtime API does not: the server's TLS and PROXY protocol, unless the
// health check has its own port.
func impliedOptions(has map[string]bool) (options []string) {
	if !has["check"] || has["port"] {
		return nil
	}
	if has["ssl"] && !has["check-ssl"] {
		options = append(options, "check-ssl")
	}
	if (has["send-proxy"] || has["send-proxy-v2"] || has["send-proxy-v2-ssl"] || has["send-proxy-v2-ssl-cn"]) && !has["check-send-proxy"] {
		options = append(options, "check-send-proxy")
	}
	return options
}

// isLiteral reports whether text means the same on the socket as in a config.
func isLiteral(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`;'"\<`, r) })
}

// IsName reports whether a backend or server can be called by this name on the socket.
func IsName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:") == ""
}

// mention returns a keyword for use in a message. It hides a word that does not
// look like a keyword, since that may be a misplaced secret.
func mention(keyword string) string {
	if len(keyword) > 40 || strings.Trim(keyword, "abcdefghijklmnopqrstuvwxyz0123456789-_. ") != "" {
		return "(unknown)"
	}
	return keyword
}

func versionNote(a allowance) string {
	if a.since == (Version{}) {
		return ""
	}
	return " before HAProxy " + a.since.String()
}
