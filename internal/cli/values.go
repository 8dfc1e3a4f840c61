package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/shlex"
	"github.com/urfave/cli/v2"
)

// An action checks the value of a flag that is given.
type action[T any] = func(*cli.Context, T) error

// parseInto returns an action that parses a flag's value and stores the result.
func parseInto[From, To any](to *To, parse func(From) (To, error)) action[From] {
	return func(_ *cli.Context, value From) (err error) {
		*to, err = parse(value)
		return err
	}
}

// namingFlag makes an action's error a usage error that names the flag or its variable.
func namingFlag[T any](f cli.DocGenerationFlag, check action[T]) action[T] {
	if check == nil {
		return nil
	}
	return func(c *cli.Context, value T) error {
		err := check(c, value)
		if err == nil {
			return nil
		}
		source, text := longName(f), fmt.Sprint(value)
		if f.IsSet() { // urfave/cli's word for "set by the environment"
			source = f.GetEnvVars()[0]
		}
		if isRepeatable(f) {
			text = strings.Join(c.StringSlice(f.Names()[0]), " ")
		}
		if slices.Contains(secretFlags, f.Names()[0]) {
			return usagef("%s: %v", source, err)
		}
		return badValue(source, text, err)
	}
}

// badValue leaves out a value that may be a URL with a password.
func badValue(source, value string, err error) error {
	if strings.Contains(value, "@") {
		return usagef("%s: %v", source, err)
	}
	return usagef("%s=%q: %v", source, value, err)
}

func atLeast(least int) action[int] {
	return func(_ *cli.Context, n int) error {
		if n < least {
			return fmt.Errorf("want a whole number, %d or more", least)
		}
		return nil
	}
}

func checkPortOrZero(_ *cli.Context, n int) error {
	if n < 0 || n > math.MaxUint16 {
		return fmt.Errorf("want a whole number from 0 to %d", math.MaxUint16)
	}
	return nil
}

func checkPath(_ *cli.Context, path string) error {
	if path == "" {
		return errors.New("want a path")
	}
	return nil
}

// parseSeconds takes a number of seconds, or a duration with its unit.
func parseSeconds(value string) (time.Duration, error) {
	value = strings.TrimSpace(value)
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += "s"
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return 0, errors.New("want seconds, or a duration such as 90s or 5m")
	}
	return d, nil
}

func parseCommand(value string) ([]string, error) {
	words, err := shlex.Split(value)
	if err != nil {
		return nil, errors.New("a quote or backslash is left open")
	}
	return words, nil
}

// parseNames takes values that urfave/cli has trimmed, as parseURLs does.
func parseNames(names []string) ([]string, error) {
	if slices.Contains(names, "") {
		return nil, errors.New("want a value that is not empty")
	}
	return names, nil
}

func parseURLs(values []string) ([]string, error) {
	for _, value := range values {
		u, err := url.Parse(value) // its error would show a password
		if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") || strings.Count(value, "://") > 1 {
			return nil, errors.New("want a URL such as http://marathon.example:8080, each one a word of its own")
		}
	}
	return values, nil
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

var hostName = regexp.MustCompile(`^(\*|\w[\w.-]*)$`)

// validHost admits only what can stand in a bind line without quotes.
func validHost(host string) bool {
	addr, err := netip.ParseAddr(host)
	return (err == nil && addr.Zone() == "") || hostName.MatchString(host)
}

func parseHost(value string) (string, error) {
	host := strings.Trim(value, "[]")
	if !validHost(host) {
		return "", errors.New("want *, an IP address or a host name, with no port")
	}
	return host, nil
}

// parseBind returns host:port, with * for an empty host and IPv6 in brackets.
func parseBind(value string) (string, error) {
	if strings.HasPrefix(value, ":") && strings.Count(value, ":") == 1 {
		value = "*" + value
	}
	host, portText, splitErr := net.SplitHostPort(value)
	port, portErr := strconv.Atoi(strings.TrimSpace(portText))
	if splitErr != nil || portErr != nil || !validHost(host) || port < 1 || port > math.MaxUint16 {
		return "", errors.New("want host:port, such as *:80, 127.0.0.1:8080 or [::1]:8080")
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

func parseNetworks(values []string) (networks []netip.Prefix, err error) {
	for _, value := range values {
		items := commaList(value)
		if len(items) == 0 { // an empty list would silently allow everyone
			return nil, errors.New("want at least one address or range")
		}
		for _, item := range items {
			network, err := netip.ParsePrefix(item)
			if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
				network, err = addr.Prefix(addr.BitLen())
			}
			if err != nil {
				return nil, errors.New("want addresses or ranges, such as 10.0.0.0/8,::1")
			}
			networks = append(networks, network.Masked())
		}
	}
	return networks, nil
}
