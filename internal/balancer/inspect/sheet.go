package inspect

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/marathonlb/marathon-lb/internal/problem"
	"github.com/marathonlb/marathon-lb/labels"
)

// A Sheet is text for people: headings, each with aligned rows below it. It
// escapes all text, so that a label cannot send control codes to the terminal.
type Sheet struct{ lines []string }

// Heading starts a part.
func (s *Sheet) Heading(text string) {
	if len(s.lines) > 0 {
		s.lines = append(s.lines, "")
	}
	s.lines = append(s.lines, Printable(text))
}

// Row adds a line. Its first column is a kind, such as "route" or "task".
func (s *Sheet) Row(kind string, cells ...string) {
	for i := range cells {
		cells[i] = Printable(cells[i])
	}
	s.lines = append(s.lines, strings.TrimRight("  "+kind+"\t"+strings.Join(cells, "\t"), "\t"))
}

// Problems adds a line for each, without its app.
func (s *Sheet) Problems(problems []problem.Problem) {
	for _, p := range problems {
		p.App = ""
		s.Row(string(p.Severity), p.String())
	}
}

func (s *Sheet) notes(notes []string) {
	for _, note := range notes {
		s.Row("note", note)
	}
}

// Route adds a line for a route.
func (s *Sheet) Route(r Route) {
	binds := strings.ReplaceAll(strings.Join(r.Binds, " ")+" ", ":0 ", ":auto ")
	s.Row("route", fmt.Sprint("index ", r.PortIndex), string(r.Mode), cmp.Or(strings.TrimSpace(binds), "no port"), r.ways())
}

// ways lists how the shared frontends lead to the service, and how that talks to its tasks.
func (r Route) ways() string {
	var ways []string
	add := func(holds bool, text string) {
		if holds {
			ways = append(ways, text)
		}
	}
	routed := len(r.VHosts) > 0
	add(routed, strings.Join(r.VHosts, " "))
	add(routed && len(r.Path) > 0, "path "+strings.Join(r.Path, " "))
	add(routed && r.Weight != min(len(r.Path), 1), fmt.Sprint("weight ", r.Weight))
	if routed && r.TrafficPercent != nil {
		ways = append(ways, fmt.Sprintf("asks for %v%%", *r.TrafficPercent))
	}
	add(routed && r.RedirectToHTTPS, "redirects to HTTPS")
	add(routed && r.ACME, "automatic certificates")
	add(routed && r.Passthrough, "TLS passed through")
	add(r.RateLimit != "" && r.Mode == labels.HTTP, "at most "+r.RateLimit+" for each client")
	add(r.Auth, "password")
	add(r.Custom, "custom rules")
	add(r.ByAppID, "by app id")
	add(r.BackendProto != "", string(r.BackendProto)+" to tasks")
	add(r.BackendProto.TLS(), r.Verification())
	add(r.TimeoutServer != "", "server timeout "+string(r.TimeoutServer))
	add(r.TimeoutTunnel != "", "tunnel timeout "+string(r.TimeoutTunnel))
	add(r.MaxConn > 0, fmt.Sprint("maxconn ", r.MaxConn))
	return strings.Join(ways, ", ")
}

// Verification says what the labels require of the tasks' certificates.
func (r Route) Verification() string {
	if r.BackendCAFile == "" && r.BackendTLSName == "" {
		return "not verified by a label"
	}
	return "verified for " + cmp.Or(r.BackendTLSName, "any name") + " by " + cmp.Or(r.BackendCAFile, "the system's authorities")
}

func (s *Sheet) tasks(tasks []Task) {
	for _, task := range tasks {
		s.Row("task", string(task.State), cmp.Or(task.Address, "-"), colonJoin(task.ID, task.Reason))
	}
}

// hide takes the secrets out of the lines so far.
func (s *Sheet) hide(redact func(string) string) {
	for i, line := range s.lines {
		s.lines[i] = redact(line)
	}
}

// Print writes the sheet.
func (s *Sheet) Print(w io.Writer) error {
	var text bytes.Buffer
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// Neither can fail on a buffer.
	_, _ = io.WriteString(aligned, strings.Join(s.lines, "\n")+"\n")
	_ = aligned.Flush()
	_, err := text.WriteTo(w)
	return err
}

// Printable writes control and invisible characters as escapes.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func colonJoin(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
