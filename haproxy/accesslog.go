package haproxy

import (
	"fmt"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/conf"
)

// An AccessLog is the format of the line that HAProxy writes to its standard output for each
// request. The line starts with a syslog priority of the facility audit, such as <110>.
type AccessLog string

// The formats. The empty one leaves the log to the templates.
const (
	AccessLogJSON AccessLog = "json"
	AccessLogText AccessLog = "text"
)

// An accessField is a part of the line, as log-format writes it for a request and for a TCP connection.
type accessField struct {
	name, http, tcp string
	kind            fieldKind
}

type fieldKind int

const (
	numberField fieldKind = iota
	wordField
	// clientField comes from the client, and so is quoted in every format.
	clientField
)

// fromClient returns a variable, cut short and escaped. An escape takes up to six bytes, and the cuts
// keep a line within 4096: HAProxy would cut a longer one anywhere, and a pipe could split it.
// regsub takes back the needless backslash that json puts before each slash.
func fromClient(variable string, bytes int) string {
	return fmt.Sprintf("%%[var(%s),bytes(0,%d),json(utf8s),regsub(./,/,g)]", variable, bytes)
}

const (
	// HAProxy 2.6 cannot format milliseconds. Adding 1000 and dropping the first digit pads them.
	logTime    = "%[date,utime(%Y-%m-%dT%H:%M:%S)].%[date_us,div(1000),add(1000),lower,bytes(1,3)]Z"
	logBackend = "%[be_name,bytes(0,200)]"
	logServer  = "%[srv_name,bytes(0,200)]"
	requestID  = "%[var(txn.marathon_lb_id)]"
)

var accessFields = []accessField{
	{"time", logTime, logTime, wordField},
	{"client", "%ci", "%ci", wordField},
	{"method", fromClient("txn.marathon_lb_method", 16), "-", clientField},
	{"host", fromClient("txn.marathon_lb_host", 128), "-", clientField},
	{"path", fromClient("txn.marathon_lb_path", 400), "-", clientField},
	{"status", "%ST", "0", numberField},
	{"bytes", "%B", "%B", numberField},
	{"ms", "%Ta", "%Tt", numberField},
	{"backend", logBackend, logBackend, wordField},
	{"server", logServer, logServer, wordField},
	{"request_id", requestID, "-", wordField},
}

// format returns the argument of log-format.
func (a AccessLog) format(isHTTP bool) string {
	var parts []string
	for _, f := range accessFields {
		value := f.tcp
		if isHTTP {
			value = f.http
		}
		if f.kind == clientField || f.kind == wordField && a == AccessLogJSON {
			value = `"` + value + `"`
		}
		if a == AccessLogJSON {
			value = `"` + f.name + `":` + value
		}
		parts = append(parts, value)
	}
	if a == AccessLogJSON {
		return "'{" + strings.Join(parts, ",") + "}'"
	}
	return "'" + strings.Join(parts, " ") + "'"
}

// accessLogger replaces a listener's loggers with one that takes messages of that level or a worse one.
func accessLogger(level string) string {
	return conf.Directive("no log") + conf.Directive("log stdout len 4096 format priority audit", level)
}

// settings returns the lines that replace whatever a listener logs, by itself or by its defaults.
func (a AccessLog) settings(isHTTP bool) string {
	return accessLogger("info") +
		conf.Directive("log-format", a.format(isHTTP)) +
		conf.Directive("error-log-format", a.format(isHTTP)) + // for a connection that fails before it has a stream
		conf.Directive("no option logasap") + // it would put a + before the numbers
		conf.Directive("no option dontlog-normal")
}

// requestRules returns the rules that must see a request before any other can change or answer it.
func (o Options) requestRules() string {
	rules := conf.Directive("http-request set-var(txn.marathon_lb_id) uuid")
	if o.RequestIDHeader != "" {
		rules += conf.Directive("http-request set-header", conf.Quote(o.RequestIDHeader), requestID)
	}
	if o.AccessLog != "" {
		rules += conf.Directive("http-request set-var(txn.marathon_lb_method) method") +
			conf.Directive("http-request set-var(txn.marathon_lb_host) req.fhdr(host)") +
			conf.Directive("http-request set-var(txn.marathon_lb_path) path")
	}
	return rules
}

// logRequests adds the access log and the request id to the listeners. It edits the sections of a whole config in place.
func (o Options) logRequests(sections []*conf.Section) {
	if o.AccessLog == "" && o.RequestIDHeader == "" {
		return
	}
	rules := o.requestRules()
	settings := map[bool]string{true: o.AccessLog.settings(true), false: o.AccessLog.settings(false)}
	editListeners(sections, func(s *conf.Section, isHTTP bool) *conf.Section {
		if isHTTP {
			s = withFirstRules(s, rules)
		}
		if o.AccessLog != "" {
			s = s.Append(own(settings[isHTTP]))
		}
		return s
	})
	if o.AccessLog != "" {
		silenceOthers(sections)
	}
}

// silenceOthers keeps the lines that are not for requests out of the access log.
func silenceOthers(sections []*conf.Section) {
	toStdout := false
	for i, s := range sections {
		switch {
		case s.Kind == "global" || s.Kind == "defaults":
			toStdout = toStdout || s.Has("log", "stdout")
		case s.Kind == "backend" && s.Fragments[0].Template == "HTTPS_GROUPED_VHOST_BACKEND_HEAD":
			// The vhost's own frontend logs the requests of this connection.
			sections[i] = s.Prepend(conf.Directive("tcp-request content set-log-level silent"))
		case isStatsPort(s) && toStdout: // health checks would be most of the stream
			sections[i] = s.Append(own(accessLogger("emerg"))) // with no logger at all, HAProxy warns of an inherited format
		}
	}
}
