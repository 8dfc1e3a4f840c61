package process

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/logging"
)

// An Alert is one error that HAProxy reports in a config.
type Alert struct {
	Line int    // the line that it names, or 0
	Also int    // a second line that it names, or 0
	Text string // HAProxy's message, without process ids, config paths, line numbers and passwords
}

func (a Alert) String() string {
	if a.Line == 0 {
		return a.Text
	}
	return fmt.Sprintf("line %d: %s", a.Line, a.Text)
}

// A Refusal means that HAProxy found a config invalid. It has at least one alert.
type Refusal struct{ Alerts []Alert }

func (r *Refusal) Error() string { return "HAProxy refuses the config: " + joinAlerts(r.Alerts) }

func joinAlerts(alerts []Alert) string {
	const most = 5
	var parts []string
	for _, a := range alerts[:min(len(alerts), most)] {
		parts = append(parts, a.String())
	}
	if len(alerts) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(alerts)-most))
	}
	return strings.Join(parts, "; ")
}

var (
	messageHead = regexp.MustCompile(`^\[([A-Z]+)\] +(?:\(\d+\) *)?: (?:config : )?`)
	summary     = regexp.MustCompile(`^(Fatal errors found in configuration|Error\(s\) found in configuration file|too many fatal errors)`)
	shortage    = regexp.MustCompile(`(?i)out of memory|not enough memory|cannot allocate|(failed|unable) to allocate|allocation (failure|failed|error)|malloc failure|too many open files`)
	quoted      = regexp.MustCompile(`'[^']*'|<[^>]*>`)
	excerpt     = regexp.MustCompile(`(?m)\n  \.\.\..*(\n +\^$)?`)
)

// isShortage reports whether HAProxy ran out of memory or file descriptors. Quoted
// text and echoed lines come from the config, and do not count.
func (a Alert) isShortage() bool {
	first, _, _ := strings.Cut(a.Text, "\n")
	return shortage.MatchString(quoted.ReplaceAllString(first, ""))
}

// redact hides the passwords in config lines that HAProxy echoes. Of a long line
// it shows an excerpt, which cannot be told from a password and is dropped.
func redact(text string) string {
	return logging.RedactConfig(excerpt.ReplaceAllString(text, ""))
}

// A message is a line of HAProxy's output that starts with a level, and the lines that continue it.
type message struct{ level, text string }

// cliPrefix starts every message of a 2.6 worker once it has added a server.
const cliPrefix = "CLI : "

func splitMessages(output string) []message {
	var messages []message
	for line := range strings.Lines(output) {
		line = strings.TrimRight(line, " \r\n")
		switch head := messageHead.FindStringSubmatch(line); {
		case head != nil:
			messages = append(messages, message{head[1], strings.TrimPrefix(line[len(head[0]):], cliPrefix)})
		case line == "":
		case len(messages) == 0:
			messages = append(messages, message{text: line})
		default:
			messages[len(messages)-1].text += "\n" + line
		}
	}
	return messages
}

// alertsOf returns the alerts among HAProxy's messages about the config at path.
// A summary counts only when HAProxy said nothing else.
func alertsOf(messages []message, path string) []Alert {
	places := placePattern(path)
	var alerts, summaries []Alert
	for _, m := range messages {
		if m.level != "ALERT" {
			continue
		}
		if alert := newAlert(m.text, places); summary.MatchString(alert.Text) {
			summaries = []Alert{{Text: "Fatal errors found in configuration."}}
		} else {
			alerts = append(alerts, alert)
		}
	}
	if len(alerts) == 0 {
		return summaries
	}
	return slices.Compact(alerts)
}

// placePattern matches each way in which HAProxy names a line of the config,
// and captures the number in one of its groups.
func placePattern(path string) *regexp.Regexp {
	file := regexp.QuoteMeta(strings.ToValidUTF8(path, "?"))
	return regexp.MustCompile(`(?:[Pp]arsing )?\[` + file + `:(\d+)\] ?: ?` +
		`| ?(?:\bat )?[\[(]` + file + `:(\d+)[\])]` +
		`| ?(?:\b(?:at|in) )?'?` + file + `'?(?::|,? line )(\d+)'?` +
		`| at line (\d+),`)
}

func newAlert(text string, places *regexp.Regexp) Alert {
	var a Alert
	text = places.ReplaceAllStringFunc(text, func(place string) string {
		line, _ := strconv.Atoi(strings.Join(places.FindStringSubmatch(place)[1:], ""))
		if a.Line == 0 || a.Line == line {
			a.Line = line
			return ""
		}
		if a.Also == 0 {
			a.Also = line
		}
		switch {
		case strings.HasSuffix(place, ","):
			return " elsewhere,"
		case strings.HasPrefix(place, " at "):
			return " elsewhere"
		}
		return ""
	})
	a.Text = redact(strings.TrimSpace(text))
	return a
}
