package marathonapi

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// A host is one configured Marathon.
type host struct {
	url       string // with the base path; without credentials or a final slash
	basicAuth string // an Authorization header, or empty
}

func parseHosts(opts Options) ([]host, error) {
	if len(opts.Hosts) == 0 {
		return nil, errors.New("no Marathon host: give one with --marathon")
	}
	hosts := make([]host, len(opts.Hosts))
	for i, raw := range opts.Hosts {
		u, err := parseURL(raw)
		if err != nil {
			return nil, fmt.Errorf("read Marathon host %d: %w", i+1, err)
		}
		if opts.User != "" {
			hosts[i].basicAuth = basicAuth(opts.User, opts.Password)
		} else if u.User != nil {
			password, _ := u.User.Password()
			hosts[i].basicAuth = basicAuth(u.User.Username(), password)
		}
		u.User = nil
		hosts[i].url = strings.TrimRight(u.String(), "/")
	}
	return hosts, nil
}

// parseURL keeps raw out of its errors, which url.Parse does not: it may hold a
// password.
func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	// An unescaped slash in a password moves the rest of it into the path.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		strings.Contains(u.Path, "@") || strings.ContainsAny(raw, "?#") {
		return nil, errors.New("want a URL like http://host:8080 or https://host/path, with no query, and with any password percent-encoded")
	}
	return u, nil
}

func basicAuth(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
