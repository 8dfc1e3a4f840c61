package haproxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

var validated = Options{RefuseUnusable: true, SSLCerts: []string{"/etc/ssl/cert.pem", "/etc/certs/"}}

// findings returns all that is reported of one app, a line each, with its kind first.
func findings(r *Renderer, app labels.App) (lines []string) {
	rendered := r.App(servicesOf(app), nil)
	c := r.Render([]*App{rendered}, Machine{}, nil)
	if c.Fault != nil {
		return []string{"fault " + c.Fault.Error()}
	}
	for _, p := range problem.Sorted(slices.Concat(rendered.Problems, c.Problems)) {
		kind := string(p.Severity)
		if problem.HasOutage([]problem.Problem{p}) {
			kind = "outage"
		}
		lines = append(lines, kind+" "+p.String())
	}
	return lines
}

// wantFinding wants one line that starts as given, or none for "".
func wantFinding(t *testing.T, got []string, want string) {
	t.Helper()
	if len(got) != min(1, len(want)) || want != "" && !strings.HasPrefix(got[0], want) || strings.Contains(fmt.Sprint(got), "sesame") {
		t.Errorf("got  %s\nwant %s", strings.Join(got, "\n     "), want)
	}
}

func TestLabelsAreJudgedByWhatTheyRender(t *testing.T) {
	const (
		outage, warning = "outage /a: HAPROXY_0_", "warning /a: HAPROXY_0_"
		server          = "server {serverName} {host_ipv4}:{port}"
		frontend        = "frontend {backend}\n  bind 127.0.0.1:{servicePort}\n  mode http"
	)
	for name, c := range map[string]struct {
		labels []string
		want   string
	}{
		"options in place of the server line": {[]string{"BACKEND_SERVER_OPTIONS", "maxconn 2"}, outage + `BACKEND_SERVER_OPTIONS: "maxconn 2" leaves the backend with no server`},
		"a guard is no answer": {[]string{"BACKEND_SERVER_OPTIONS", "maxconn 2", "BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.1", "HTTP_BACKEND_REDIR", "/x"},
			outage + "BACKEND_SERVER_OPTIONS"},
		"a secret is not quoted": {[]string{"BACKEND_SERVER_OPTIONS", "dynamic-cookie-key sesame"}, outage + "BACKEND_SERVER_OPTIONS"},
		"an empty server line":   {[]string{"BACKEND_SERVER_OPTIONS", ""}, warning + "BACKEND_SERVER_OPTIONS: is empty"},
		"servers in a section that no rule names": {[]string{"BACKEND_HTTP_OPTIONS", "backend sorry"},
			outage + `BACKEND_HTTP_OPTIONS: "backend sorry" opens a section`},
		"a backend that only redirects": {[]string{"BACKEND_SERVER_OPTIONS", "redirect location /x if TRUE"}, ""},
		"a backend that only returns":   {[]string{"BACKEND_SERVER_OPTIONS", "", "BACKEND_HTTP_OPTIONS", "http-request return status 204"}, ""},
		"a maintenance page":            {[]string{"BACKEND_SERVER_OPTIONS", "errorfile 503 /sorry.http"}, ""},
		"servers from DNS":              {[]string{"BACKEND_SERVER_OPTIONS", "", "BACKEND_HEAD", "server-template s 2 localhost:80"}, ""},
		"a backend of another name":     {[]string{"VHOST", "", "BACKEND_HEAD", "backend mine", "FRONTEND_BACKEND_GLUE", "use_backend mine"}, ""},

		"lost line breaks": {[]string{"BACKEND_HEAD", "backend {backend} mode http"}, outage + `BACKEND_HEAD: "backend a_10000 mode http" has settings`},
		"named defaults":   {[]string{"BACKEND_HEAD", "backend {backend} from web # slow\n  mode http"}, ""},

		"an ACL in place of the rule": {[]string{"HTTP_FRONTEND_ACL", "acl x path /"}, outage + `HTTP_FRONTEND_ACL: "acl x path /" does not route the vhost over HTTP;`},
		"nor over HTTPS":              {[]string{"HTTPS_FRONTEND_ACL", "option httplog"}, outage + "HTTPS_FRONTEND_ACL"},
		"nor by app id":               {[]string{"HTTP_FRONTEND_APPID_ACL", "acl x path /"}, outage + "HTTP_FRONTEND_APPID_ACL"},
		"nor on the port":             {[]string{"FRONTEND_BACKEND_GLUE", "maxconn 5"}, outage + "FRONTEND_BACKEND_GLUE"},
		"an ACL for a redirect":       {[]string{"HTTP_FRONTEND_ACL", "acl host_{cleanedUpHostname} path /", "REDIRECT_TO_HTTPS", "y"}, ""},
		"HTTPS only":                  {[]string{"HTTP_FRONTEND_ACL", ""}, ""},
		"a port that leads nowhere":   {[]string{"FRONTEND_BACKEND_GLUE", ""}, warning + "FRONTEND_BACKEND_GLUE: is empty"},
		"a head that routes":          {[]string{"FRONTEND_BACKEND_GLUE", "", "FRONTEND_HEAD", "default_backend {backend}"}, ""},
		"a head that binds nothing":   {[]string{"FRONTEND_HEAD", "frontend {backend}\n  mode http"}, warning + "FRONTEND_HEAD: \"frontend {backend}\\n  mode http\" has no bind"},
		"only the vhost":              {[]string{"FRONTEND_HEAD", ""}, ""},
		"no route at all":             {[]string{"FRONTEND_HEAD", "", "VHOST", ""}, warning + "FRONTEND_HEAD: is empty, and no other rule"},
		"a backend that listens":      {[]string{"FRONTEND_HEAD", "", "VHOST", "", "BACKEND_HEAD", "listen {backend}\n  bind :1"}, ""},
		"routes without a backend":    {[]string{"BACKEND_HEAD", ""}, warning + "BACKEND_HEAD: is empty"},
		"a port hidden whole":         {[]string{"VHOST", "", "BACKEND_HEAD", "", "FRONTEND_HEAD", "", "FRONTEND_BACKEND_GLUE", ""}, ""},

		"a path without its slash": {[]string{"PATH", "shop"}, outage + `PATH: "shop" never matches, because every path starts with a slash; write "/shop"`},
		"one of two paths":         {[]string{"PATH", "-i /a b"}, warning + `PATH: "b" never`},
		"only a flag":              {[]string{"PATH", "-i"}, outage + `PATH: "-i" names no path`},
		"a late flag":              {[]string{"PATH", "/a -i"}, warning + `PATH: "-i" is read as a path`},
		"paths with commas":        {[]string{"PATH", "/a,/b"}, outage + `PATH: "/a,/b"`},
		"a path with a star":       {[]string{"PATH", "/a/*"}, outage + `PATH: "/a/*"`},
		"a path with a query":      {[]string{"PATH", "/a?b"}, outage + `PATH: "/a?b"`},
		"another way to match":     {[]string{"PATH", "-m reg ^/a"}, ""},
		"a template that reads a regex": {[]string{"PATH", "^/a", "HTTP_FRONTEND_ACL_WITH_PATH", "use_backend {backend} if { path_reg {path} }",
			"HTTPS_FRONTEND_ACL_ONLY_WITH_PATH", "acl path_{backend} path_reg {path}"}, ""},
		"a prefix to strip":    {[]string{"HTTP_BACKEND_PROXYPASS_PATH", "shop"}, warning + `HTTP_BACKEND_PROXYPASS_PATH: "shop"`},
		"a prefix to add":      {[]string{"HTTP_BACKEND_REVPROXY_PATH", "shop"}, warning + `HTTP_BACKEND_REVPROXY_PATH: "shop"`},
		"a redirect to itself": {[]string{"HTTP_BACKEND_REDIR", "/"}, warning + `HTTP_BACKEND_REDIR: "/"`},

		"a certificate that 443 lacks": {[]string{"SSL_CERT", "/a.pem"}, warning + `SSL_CERT: "/a.pem" is served only on the service port`},
		"one that it has":              {[]string{"SSL_CERT", "/etc/ssl/cert.pem crt /etc/certs/a.pem"}, ""},
		"one with no vhost":            {[]string{"SSL_CERT", "/a.pem", "VHOST", ""}, ""},
		"client certificates":          {[]string{"BIND_OPTIONS", "verify required"}, warning + `BIND_OPTIONS: "verify required" guards only`},

		"a head without the algorithm":   {[]string{"BALANCE", "leastconn", "BACKEND_HEAD", "backend {backend}"}, warning + `BALANCE: "leastconn" has no effect, because HAPROXY_0_BACKEND_HEAD`},
		"a head without the certificate": {[]string{"SSL_CERT", "/etc/ssl/cert.pem", "FRONTEND_HEAD", frontend}, warning + `SSL_CERT: "/etc/ssl/cert.pem" has no effect`},
		"a head without the options":     {[]string{"BIND_OPTIONS", "accept-proxy", "FRONTEND_HEAD", frontend}, warning + `BIND_OPTIONS: "accept-proxy" has no effect`},
		"a head without the address":     {[]string{"BIND_ADDR", "127.0.0.2", "FRONTEND_HEAD", frontend}, warning + `BIND_ADDR: "127.0.0.2"`},
		"a head that only adds":          {[]string{"BALANCE", "leastconn", "BIND_ADDR", "::1", "BACKEND_HEAD", "retries 1", "FRONTEND_HEAD", "maxconn 1"}, ""},
		"servers without cookies":        {[]string{"STICKY", "y", "BACKEND_SERVER_OPTIONS", server}, warning + "STICKY"},
		"servers with cookies":           {[]string{"STICKY", "y", "BACKEND_SERVER_OPTIONS", server + "{cookieOptions}"}, ""},
		"a rule without the path":        {[]string{"PATH", "/p", "HTTP_FRONTEND_ACL_WITH_PATH", "use_backend {backend}"}, warning + `PATH: "/p" has no effect`},
		"a rule without the password":    {[]string{"AUTH", "r:u:$6$s$sesame", "HTTPS_FRONTEND_ACL_WITH_AUTH", "use_backend {backend}"}, warning + "AUTH"},
		"a template of other services":   {[]string{"PATH", "/p", "HTTP_FRONTEND_ACL", "use_backend {backend}"}, warning + `HTTP_FRONTEND_ACL: "use_backend {backend}" does nothing`},
		"a template taken for a switch":  {[]string{toHTTPS, "true"}, warning + toHTTPS + `: "true" does nothing`},

		"a password in place of its hash":     {[]string{"AUTH", "r:u:sesame"}, warning + "AUTH: the password is plain text"},
		"a userlist that takes it":            {[]string{"AUTH", "r:u:sesame", "USERLIST_HEAD", "userlist user_{backend}\n  user {user} insecure-password {passwd}"}, ""},
		"an error in a head is no empty head": {[]string{"BACKEND_HEAD", "{nothing}"}, "error /a: HAPROXY_0_BACKEND_HEAD"},
		"a stray brace":                       {[]string{"BACKEND_HEAD", "retries 1\n  dynamic-cookie-key sesame}"}, `error /a: HAPROXY_0_BACKEND_HEAD: a single } closes no placeholder in "dynamic-cookie-key ***"`},
		"an error hides its own effects":      {[]string{"BACKEND_SERVER_OPTIONS", "{nothing}"}, "error /a: HAPROXY_0_BACKEND_SERVER_OPTIONS: unknown placeholder"},
	} {
		t.Run(name, func(t *testing.T) {
			app := sampleApp("/a", 10000, 2, append([]string{"VHOST", "a.test"}, c.labels...)...)
			wantFinding(t, findings(rendererWith(t, validated), app), c.want)
		})
	}
}

func TestGlobalTemplatesAreJudgedByWhatTheyRender(t *testing.T) {
	const (
		fault, warning = "fault the global template HAPROXY_", "warning HAPROXY_"
		http           = "HTTP_FRONTEND_HEAD"
		bound          = "frontend in\n  bind *:80\n"
	)
	for name, c := range map[string]struct {
		global []string
		edit   func(*Options)
		want   string
	}{
		"a head on one line":      {[]string{http, "frontend in mode http bind *:80"}, nil, fault + http + ` is at fault: "frontend in mode http bind *:80" has settings`},
		"a head with no bind":     {[]string{http, "frontend in\n  mode http"}, nil, fault + http + ` is at fault: "frontend in" has no bind`},
		"a head with no mode":     {[]string{http, bound}, nil, fault + http + ` is at fault: "frontend in" is in tcp mode`},
		"the mode from defaults":  {[]string{http, bound, "HEAD", "defaults\n  mode http"}, nil, ""},
		"or from named ones":      {[]string{http, "frontend in from web\n  bind *:80", "HEAD", "defaults web\n  mode http\ndefaults"}, nil, ""},
		"a backend comes last":    {[]string{http, bound + "  mode http\nbackend sorry"}, nil, fault + http + ` is at fault: "backend sorry" is its last`},
		"tcp with default rules":  {[]string{http, "mode tcp"}, nil, warning + http},
		"a dropped frontend":      {[]string{http, " "}, nil, ""},
		"a head that is not used": {[]string{http, "frontend in"}, func(o *Options) { o.NoSharedFrontends = true }, ""},
		"without validation":      {[]string{http, "frontend in"}, func(o *Options) { o.RefuseUnusable = false }, warning + http},
		"a closed app-id port":    {[]string{appIDHead, "frontend ids\n  mode http"}, nil, warning + appIDHead},
		"HTTPS without TLS":       {[]string{httpsHead, "frontend tls\n  bind *:443\n  mode http"}, nil, warning + httpsHead},
		"TLS passed through":      {[]string{httpsHead, "frontend tls\n  bind *:443\n  mode tcp"}, nil, ""},
		"SNI read in http mode":   {[]string{"HTTPS_GROUPED_FRONTEND_HEAD", "mode http"}, func(o *Options) { o.GroupByVHost = true }, fault + "HTTPS_GROUPED_FRONTEND_HEAD"},

		"a default that lands in the stats": {[]string{"HEAD", "  timeout server 1s"}, nil, warning + `HEAD: "timeout server 1s" has no section line`},
		"a line for the stats":              {[]string{"HEAD", "  stats auth ops:sesame"}, nil, ""},

		"an overruled flag":       {[]string{http, bound + "  mode http"}, func(o *Options) { o.HTTPBind = "*:8080" }, warning + http + `: --http-bind "*:8080" has no effect`},
		"an overruled stats flag": {[]string{"HEAD", "listen stats\n  bind :9090"}, func(o *Options) { o.StatsBind = "127.0.0.1:9090" }, warning + "HEAD: --stats-bind"},
		"a flag that agrees":      {[]string{http, "frontend in\n  bind :8080\n  mode http"}, func(o *Options) { o.HTTPBind = "*:8080" }, ""},
		"a flag under additions":  {[]string{http, "maxconn 5"}, func(o *Options) { o.HTTPBind = "lb.test:8080" }, ""},

		"no server for anyone":               {[]string{"BACKEND_SERVER_OPTIONS", "maxconn 2"}, nil, fault + "BACKEND_SERVER_OPTIONS"},
		"a value that one app lacks":         {[]string{"BACKEND_SERVER_OPTIONS", "server {serverName} {host}:{port} # {path}"}, nil, "error /a: HAPROXY_BACKEND_SERVER_OPTIONS"},
		"backends that a head picks by name": {[]string{"BACKEND_HEAD", "backend {cleanedUpAppId}", http, "use_backend %[req.hdr(app)]"}, nil, ""},
		"no HTTP for anyone":                 {[]string{"HTTP_FRONTEND_ACL", "acl x path /"}, nil, warning + "HTTP_FRONTEND_ACL"},
		"no guard for anyone":                {[]string{"HTTP_BACKEND_ACL_ALLOW_DENY", " "}, nil, `warning /a: HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL: "127.0.0.1" has no effect`},
	} {
		t.Run(name, func(t *testing.T) {
			options := validated
			if c.edit != nil {
				c.edit(&options)
			}
			app := sampleApp("/a", 10000, 2, "VHOST", "a.test", "BACKEND_NETWORK_ALLOWED_ACL", "127.0.0.1")
			wantFinding(t, findings(rendererWith(t, options, c.global...), app), c.want)
		})
	}
}

func TestSharedHeadThatBreaksEveryVHostCostsNoApp(t *testing.T) {
	clash := func(config string) []Alert {
		if !strings.Contains(config, "frob") {
			return nil
		}
		return refusing("use_backend web", true)(config)
	}
	for _, head := range []string{"HEAD", "HTTP_FRONTEND_HEAD"} {
		c := configOf(rendererWith(t, Options{}, head, "  frob"), sampleApp("/web1", 10001, 1, "VHOST", "a.test"), sampleApp("/web2", 10002, 1, "VHOST", "b.test"))
		blamed, _, err := isolated(t, c, clash, 0)
		if _, global := errors.AsType[*TemplateError](err); !global || !strings.HasSuffix(err.Error(), "look at HAPROXY_"+head) {
			t.Errorf("%s: blamed %q (%v)", head, blamed, err)
		}
	}
}

func TestDefaultTemplateIsNeverAtFault(t *testing.T) {
	for word, want := range map[string]string{
		"option frob": "HAPROXY_GLOBAL_DEFAULT_OPTIONS is at fault",
		"cert.pem":    "--ssl-certs or --https-bind is at fault",
		"*:80":        "--http-bind is at fault",
	} {
		for _, global := range [][]string{nil, {"HEAD", "  stats refresh 5s", "HTTP_FRONTEND_HEAD", "  maxconn 5"}} {
			c := configOf(rendererWith(t, Options{DefaultOptions: []string{"frob"}}, global...))
			if _, _, err := isolated(t, c, refusing(word, true), 0); err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%s with %q: got %v, want %s", word, global, err, want)
			}
		}
	}
}
