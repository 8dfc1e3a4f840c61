package inspect

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/appid"
)

// A Target is what `explain` is asked about: a URL, a port or an app id.
type Target struct {
	url  *url.URL
	port int // 0 for a URL without a port
	// Both id and url are set for a word such as shop.example, which can be
	// either.
	id string
}

var (
	errTarget = errors.New("want a URL such as http://shop.example/cart, a port, or an app id such as /shop")
	errPort   = errors.New("want a port from 1 to 65535")
)

// ParseTarget reads a target. Its errors leave the text out, which may hold a password.
func ParseTarget(text string) (t Target, err error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return t, errTarget
	case strings.Trim(strings.TrimPrefix(text, ":"), "0123456789") == "":
		t.port, err = parsePort(strings.TrimPrefix(text, ":"))
		return t, err
	case strings.Contains(text, "://"):
		return parseURL(text)
	}
	if cluster, id := appid.Split(text); cluster != "" && strings.HasPrefix(id, "/") {
		return Target{id: appid.In(cluster, "/"+strings.Trim(id, "/"))}, nil
	}
	if first, _, _ := strings.Cut(text, "/"); strings.ContainsAny(first, ".:") {
		t, err = parseURL("http://" + text)
	}
	if t.url == nil || !strings.Contains(text, "@") { // no id has a password
		t.id = "/" + strings.Trim(text, "/")
	}
	return t, err
}

// String returns a text that ParseTarget reads as the same target.
func (t Target) String() string {
	switch {
	case t.url != nil && t.id != "":
		return t.id[1:]
	case t.url != nil:
		return t.url.String()
	case t.port != 0:
		return strconv.Itoa(t.port)
	}
	return t.id
}

func parseURL(text string) (t Target, err error) {
	if t.url, err = url.Parse(text); err != nil || t.url.Hostname() == "" || t.url.Scheme != "http" && t.url.Scheme != "https" {
		return t, errTarget
	}
	if t.url.User, t.url.Fragment = nil, ""; t.url.Path == "" {
		t.url.Path = "/"
	}
	if t.url.Port() != "" {
		t.port, err = parsePort(t.url.Port())
	}
	return t, err
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errPort
	}
	return int(port), nil
}
