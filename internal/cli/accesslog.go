package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/marathonlb/marathon-lb/haproxy"
)

func (s *settings) accessLogFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "access-log", EnvVars: env("ACCESS_LOG"), Category: groupLogging, Action: parseInto(&s.AccessLog, parseAccessLog),
			Usage: "Write a line for each request to standard output, in this `FORMAT`: json or text. Only in the modes sse and poll."},
		&cli.StringFlag{Name: "request-id-header", EnvVars: env("REQUEST_ID_HEADER"), Category: groupLogging, Action: parseInto(&s.RequestIDHeader, parseHeaderName),
			Usage: "Give each request an id, the same as in the access log, and send it to the task in the header of this `NAME`. It replaces the client's own."},
	}
}

func parseAccessLog(value string) (haproxy.AccessLog, error) {
	format := haproxy.AccessLog(strings.ToLower(value))
	if format != haproxy.AccessLogJSON && format != haproxy.AccessLogText {
		return "", errors.New("want json or text")
	}
	return format, nil
}

var headerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

func parseHeaderName(name string) (string, error) {
	switch {
	case !headerName.MatchString(name):
		return "", errors.New("want the name of a header, such as X-Request-Id")
	case slices.Contains([]string{"host", "connection", "content-length", "transfer-encoding", "upgrade", "x-marathon-app-id"}, strings.ToLower(name)):
		return "", errors.New("requests need that header as it is; choose another, such as X-Request-Id")
	}
	return name, nil
}
