package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/shlex"
)

// A flag is one row of a command's table.
type flag struct {
	name  string
	short byte
	kind  kind
	arg   string // what help calls the value
	def   string // goes through set, like any other value
	group string
	doc   string // sentences, with `code` in backticks
	set   func(value string) error

	ours     bool   // not in the original: never abbreviated, and also read from MARATHON_LB_<NAME>
	noEnv    bool   // ours, but read from no variable
	env      string // the variable of one of the original's flags
	required bool
	secret   bool     // its value is never echoed
	choices  []string // for shell completion
}

// A kind says how many words a flag takes.
type kind int

const (
	kindSwitch   kind = iota // none
	kindValue                // one; the last use wins
	kindRepeated             // one; uses add up
	kindList                 // one or more; uses add up
)

// variable returns the environment variable that stands in for the flag, if any.
func (f flag) variable() string {
	if !f.ours || f.noEnv {
		return f.env
	}
	return "MARATHON_LB_" + strings.ToUpper(strings.ReplaceAll(f.name, "-", "_"))
}

// inGroup puts flags under one heading of the help.
func inGroup(group string, flags ...flag) []flag {
	for i := range flags {
		flags[i].group = group
	}
	return flags
}

// The functions below make a flag's set function from the place for its value.

func setText(to *string) func(string) error {
	return func(value string) error {
		*to = value
		return nil
	}
}

func setPath(to *string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("want a path")
		}
		*to = value
		return nil
	}
}

func setBool(to *bool) func(string) error {
	return func(value string) error {
		switch strings.ToLower(strings.TrimSpace(value)) {
		case "true", "t", "yes", "y", "on", "1":
			*to = true
		case "false", "f", "no", "n", "off", "0":
			*to = false
		default:
			return errors.New("want true or false")
		}
		return nil
	}
}

const (
	noLimit = math.MaxInt32
	maxPort = math.MaxUint16
)

func setInt(to *int, least, most int) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(strings.TrimSpace(value))
		switch {
		case err == nil && least <= n && n <= most:
			*to = n
			return nil
		case most == noLimit && n <= most:
			return fmt.Errorf("want a whole number, %d or more", least)
		}
		return fmt.Errorf("want a whole number from %d to %d", least, most)
	}
}

// setDuration takes a number of seconds, or a duration with its unit.
func setDuration(to *time.Duration) func(string) error {
	return func(value string) error {
		value = strings.TrimSpace(value)
		if _, err := strconv.ParseFloat(value, 64); err == nil {
			value += "s"
		}
		d, err := time.ParseDuration(value)
		if err != nil || d < 0 {
			return errors.New("want seconds, or a duration such as 90s or 5m")
		}
		*to = d
		return nil
	}
}

func setCommand(to *[]string) func(string) error {
	return func(value string) (err error) {
		if *to, err = shlex.Split(value); err != nil {
			return errors.New("a quote or backslash is left open")
		}
		return nil
	}
}

func addText(to *[]string) func(string) error {
	return func(value string) error {
		value = strings.TrimSpace(value)
		if value == "" {
			return errors.New("want a value that is not empty")
		}
		*to = append(*to, value)
		return nil
	}
}

func setCommaList(to *[]string) func(string) error {
	return func(value string) error {
		*to = commaList(value)
		return nil
	}
}

func commaList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func addURL(to *[]string) func(string) error {
	return func(value string) error {
		value = strings.TrimSpace(value)
		u, err := url.Parse(value) // its error would show a password
		if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") || strings.Count(value, "://") > 1 {
			return errors.New("want a URL such as http://marathon.example:8080, each one a word of its own")
		}
		*to = append(*to, value)
		return nil
	}
}

var hostName = regexp.MustCompile(`^(\*|\w[\w.-]*)$`)

// validHost admits only what can stand in a bind line without quotes.
func validHost(host string) bool {
	addr, err := netip.ParseAddr(host)
	return (err == nil && addr.Zone() == "") || hostName.MatchString(host)
}

func setHost(to *string) func(string) error {
	return func(value string) error {
		*to = strings.Trim(value, "[]")
		if !validHost(*to) {
			return errors.New("want *, an IP address or a host name, with no port")
		}
		return nil
	}
}

// setBind stores host:port, with * for an empty host and IPv6 in brackets.
func setBind(to *string) func(string) error {
	return func(value string) error {
		if strings.HasPrefix(value, ":") && strings.Count(value, ":") == 1 {
			value = "*" + value
		}
		host, portText, err := net.SplitHostPort(value)
		var port int
		if err != nil || !validHost(host) || setInt(&port, 1, maxPort)(portText) != nil {
			return errors.New("want host:port, such as *:80, 127.0.0.1:8080 or [::1]:8080")
		}
		*to = net.JoinHostPort(host, strconv.Itoa(port))
		return nil
	}
}

func addNetworks(to *[]netip.Prefix) func(string) error {
	return func(value string) error {
		items := commaList(value)
		if len(items) == 0 { // an empty list would lift the guard without a word
			return errors.New("want at least one address or range")
		}
		for _, item := range items {
			network, err := netip.ParsePrefix(item)
			if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
				network, err = addr.Prefix(addr.BitLen())
			}
			if err != nil {
				return errors.New("want addresses or ranges, such as 10.0.0.0/8,::1")
			}
			*to = append(*to, network.Masked())
		}
		return nil
	}
}
