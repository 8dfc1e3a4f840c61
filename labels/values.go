package labels

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/conf"
	"github.com/marathonlb/marathon-lb/internal/problem"
)

// maxLabel bounds the value of a label, templates included.
const maxLabel = 64 << 10

// checkPlain refuses line breaks and control characters, which only template
// labels may contain.
func (d *draft) checkPlain(value string) error {
	const want = "one line, with no line break or control character (only template labels can have several)"
	switch {
	case !strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		return nil
	case d.key == d.Label("AUTH"): // it holds a secret
		return errors.New("want " + want)
	}
	return badValue(value, want)
}

func trim(value string) string {
	return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
}

// list splits at commas, and drops spaces around items and empty items.
func list(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		item = trim(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// fields splits at commas and at spaces.
func fields(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// readBool parses a boolean label. A value that it does not recognise is false.
func readBool(value string) (truth, recognised bool) {
	switch strings.ToLower(trim(value)) {
	case "true", "t", "yes", "y":
		return true, true
	case "false", "f", "no", "n", "0", "off", "":
		return false, true
	}
	return false, false
}

func readsAsFalse(value string) string {
	return problem.Quote(value) + " reads as false; only true, t, yes and y are true"
}

func boolean(field func(*draft) *bool) func(*draft, string) error {
	return func(d *draft, value string) error {
		truth, recognised := readBool(value)
		*field(d) = truth
		if !recognised {
			d.warn(readsAsFalse(value))
		}
		d.switchedOff = !truth
		return nil
	}
}

func text(field func(*draft) *string) func(*draft, string) error {
	return func(d *draft, value string) error {
		*field(d) = value
		return nil
	}
}

// words splits a value into words as HAProxy does. If the value has a # or an
// unclosed quote, it is split at spaces instead, and both are ordinary
// characters.
func words(field func(*draft) *[]string) func(*draft, string) error {
	return func(d *draft, value string) error {
		if _, open := conf.Split(value); open != conf.Bare || strings.Contains(value, "#") {
			*field(d) = strings.Fields(value)
		} else {
			*field(d) = slices.DeleteFunc(conf.Words(value), func(word string) bool { return word == "" })
		}
		return nil
	}
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_][a-z0-9_.-]*(:[0-9]+)?$|^\[[0-9a-f:.]+\](:[0-9]+)?$`)

func setVHosts(d *draft, value string) error {
	hosts, report := fields(strings.ToLower(value)), problem.Warn
	if len(hosts) > maxVHosts { // the tally refuses them, whatever they are
		d.VHosts, d.namesVHost = hosts, true
		return nil
	}
	if !slices.ContainsFunc(hosts, func(host string) bool { return !strings.Contains(host, "/") }) {
		report = problem.Outage // no host name has a slash, however a template tests it
	}
	neverMatches := func(message string) { d.problems = append(d.problems, report(d.AppID, d.key, message)) }
	for _, host := range hosts {
		d.namesVHost = true
		switch {
		case strings.HasPrefix(host, "-") || host == "{" || host == "}":
			// HAProxy reads these as syntax, however they are quoted.
			d.warn(problem.Quote(host) + " is not a host name and is ignored")
			continue
		case strings.Contains(host, "://"):
			_, rest, _ := strings.Cut(host, "://")
			rest, _, _ = strings.Cut(rest, "/")
			neverMatches(fmt.Sprintf("%s has a scheme and never matches; write %s", problem.Quote(host), problem.Quote(rest)))
		case !hostName.MatchString(host) && len(d.Templates) == 0: // a template may read it as a pattern
			neverMatches(problem.Quote(host) + " never matches; want a name such as shop.example.test or *.example.test, with any path in PATH")
		}
		d.VHosts = append(d.VHosts, host)
	}
	return nil
}

func setWeight(d *draft, value string) error {
	weight, err := strconv.Atoi(value)
	if err != nil {
		return badValue(value, "a whole number")
	}
	d.Weight = weight
	return nil
}

// setAuth never shows the value, which holds a secret.
func setAuth(d *draft, value string) error {
	parts := strings.Split(value, ":")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	if len(parts) != 3 || slices.Contains(parts, "") {
		return errors.New("want realm:user:hash, three parts and none empty; `openssl passwd -6` makes a hash")
	}
	d.Auth = &Auth{Realm: parts[0], User: parts[1], Hash: parts[2]}
	return nil
}

func setMode(d *draft, value string) error {
	d.Mode = Mode(strings.ToLower(value))
	if d.Mode != HTTP && d.Mode != TCP {
		return badValue(value, "http or tcp")
	}
	return nil
}

func setPort(d *draft, value string) error {
	port, err := strconv.Atoi(value)
	if err != nil || !isPort(port) {
		return badValue(value, "a port from 1 to 65535")
	}
	d.Port = port
	return nil
}

// setCerts reads "a.pem crt b.pem" as two files, since that is how people name
// several.
func setCerts(d *draft, value string) error {
	d.SSLCerts = strings.Split(value, " crt ")
	return nil
}

func setNetworks(d *draft, value string) error {
	if d.raw == "" {
		d.warn("is empty, so every client is allowed; name the networks, or remove the label")
		return nil
	}
	d.AllowedNetworks = fields(value)
	if len(d.AllowedNetworks) == 0 {
		return badValue(d.raw, "addresses or ranges such as 10.0.0.0/8")
	}
	for _, network := range d.AllowedNetworks {
		if !isNetwork(network) {
			return badValue(network, "an address or a range such as 10.0.0.0/8")
		}
	}
	return nil
}

// isNetwork accepts an address, a range with a prefix length or netmask, or a
// host name for HAProxy to resolve.
func isNetwork(network string) bool {
	address, mask, hasMask := strings.Cut(network, "/")
	if ip, err := netip.ParseAddr(address); err != nil || ip.Zone() != "" {
		lastPart := address[strings.LastIndexByte(address, '.')+1:]
		return !hasMask && lastPart != "" && unicode.IsLetter(rune(lastPart[0])) &&
			!strings.ContainsAny(address, "*:") && hostName.MatchString(strings.ToLower(address))
	}
	_, prefixErr := netip.ParsePrefix(network)
	_, maskErr := netip.ParseAddr(mask)
	return !hasMask || prefixErr == nil || maskErr == nil
}

func setCheckIndex(d *draft, value string) error {
	index, err := strconv.Atoi(value)
	if err != nil {
		return badValue(value, "a port index such as 1")
	}
	if ports := len(d.app.Ports); index < 0 || index >= ports {
		d.warn(fmt.Sprintf("the app has no port %d, so the label is ignored; want an index from 0 to %d", index, ports-1))
		return nil
	}
	d.checkIndex = index
	return nil
}

func badValue(value, want string) error {
	return fmt.Errorf("%s: want %s", problem.Quote(value), want)
}
