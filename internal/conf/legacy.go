package conf

import (
	"cmp"
	"strings"
)

// A Translation records a directive that HAProxy has removed.
type Translation struct {
	Origin
	Old string
	// New is the translation, on one line. It is empty if the directive was
	// dropped.
	New string
	// Advice is set instead of New when no exact translation exists. It names the replacement.
	Advice string
}

// Explain says what became of the directive, in words that follow a quotation of it.
func (t Translation) Explain(redact func(config string) string) string {
	const removed = "has been removed from HAProxy and "
	switch {
	case t.Advice != "":
		return removed + "has no exact translation; use " + t.Advice
	case t.New == "":
		return removed + "is left out; delete it"
	}
	return removed + "is read as `" + redact(t.New) + "`; write that instead"
}

// A removed directive is translated by a function of its arguments, which
// returns whole lines, or false when it knows no exact translation.
type removed struct {
	phase     phase
	translate func(args []Word) (string, bool)
	advice    string
}

const (
	useRequestReplace  = "http-request replace-header or replace-path"
	useResponseReplace = "http-response replace-header"
)

var removedDirectives = map[string]removed{
	"reqadd":     {requestAdd, addHeader("http-request"), "http-request add-header"},
	"rspadd":     {responseAdd, addHeader("http-response"), "http-response add-header"},
	"reqdel":     {requestEdit, deleteHeader("http-request"), "http-request del-header"},
	"reqidel":    {requestEdit, deleteHeader("http-request"), "http-request del-header"},
	"rspdel":     {responseEdit, deleteHeader("http-response"), "http-response del-header"},
	"rspidel":    {responseEdit, deleteHeader("http-response"), "http-response del-header"},
	"reqrep":     {requestEdit, replace("http-request", ""), useRequestReplace},
	"reqirep":    {requestEdit, replace("http-request", anyCase), useRequestReplace},
	"rsprep":     {responseEdit, replace("http-response", ""), useResponseReplace},
	"rspirep":    {responseEdit, replace("http-response", anyCase), useResponseReplace},
	"reqdeny":    {requestEdit, refuse("http-request deny", ""), "http-request deny"},
	"reqideny":   {requestEdit, refuse("http-request deny", anyCase), "http-request deny"},
	"reqtarpit":  {requestEdit, refuse("http-request tarpit", ""), "http-request tarpit"},
	"reqitarpit": {requestEdit, refuse("http-request tarpit", anyCase), "http-request tarpit"},
	"rspdeny":    {responseEdit, refuse("http-response deny", ""), "http-response deny"},
	"rspideny":   {responseEdit, refuse("http-response deny", anyCase), "http-response deny"},
	"reqallow":   {advice: "http-request allow"},
	"reqiallow":  {advice: "http-request allow"},
	"reqpass":    {advice: "conditions on the http-request rules that follow it"},
	"reqipass":   {advice: "conditions on the http-request rules that follow it"},

	"block":             {phase: block, translate: renamed("http-request deny")},
	"redispatch":        {translate: renamed("option redispatch")},
	"redisp":            {translate: renamed("option redispatch")},
	"contimeout":        {translate: renamed("timeout connect")},
	"clitimeout":        {translate: renamed("timeout client")},
	"srvtimeout":        {translate: renamed("timeout server")},
	"option forceclose": {translate: renamed("option httpclose")},
	"monitor-net":       {monitor, monitorNet, "http-request return, in a frontend in http mode"},
	"option httpchk":    {checkSend, httpCheck, "http-check send"},

	"no option forceclose":   {translate: renamed("no option httpclose")},
	"nbproc":                 {translate: dropped},
	"grace":                  {translate: dropped},
	"bind-process":           {translate: dropped},
	"stats bind-process":     {translate: dropped},
	"option http-tunnel":     {translate: dropped},
	"option http-use-htx":    {translate: dropped},
	"no option http-tunnel":  {translate: dropped},
	"no option http-use-htx": {translate: dropped},
}

// surroundings are the section of a removed directive. They keep what has been
// read from it, since it can hold thousands of such directives.
type surroundings struct {
	*Section
	tcp *bool
	// later holds the result of fromAllowOn for each keyword.
	later map[string]string
}

func (s *surroundings) inTCP() bool {
	if s.tcp == nil {
		s.tcp = new(s.Has("mode", "tcp"))
	}
	return *s.tcp
}

func (s *surroundings) laterRules(keyword string) string {
	if s.later == nil {
		s.later = map[string]string{}
	}
	if _, known := s.later[keyword]; !known {
		s.later[keyword] = fromAllowOn(s.Section, keyword)
	}
	return s.later[keyword]
}

// findRemoved returns the removed directive that a line holds, and its arguments.
func findRemoved(line string, s *surroundings) (removed, []Word, bool) {
	name, size := Keyword(line), 1
	switch name {
	case "option", "stats":
		size = 2
	case "no":
		size = 3
	default:
		if _, ok := removedDirectives[name]; !ok {
			return removed{}, nil, false
		}
	}
	words, _ := Split(line)
	if len(words) < size {
		return removed{}, nil, false
	}
	name, args := strings.Join(rawOf(words[:size]), " "), words[size:]
	directive, ok := removedDirectives[name]
	switch name {
	case "option httpchk": // only the form with headers after the version was removed
		ok = len(args) >= 3 && strings.Contains(args[2].Value, "\r\n")
	case "grace": // the global setting of that name still exists
		ok = s.Kind != "global"
	case "monitor-net":
		if s.inTCP() || s.Kind == "defaults" {
			directive.translate = nil
		}
	}
	return directive, args, ok
}

// Translate rewrites the directives that HAProxy has removed since 2.0, and
// reports each one. A line that has no exact translation stays as it is.
func Translate(s *Section) (*Section, []Translation) {
	around := &surroundings{Section: s}
	if !hasRemoved(around) {
		return s, nil
	}
	var (
		report []Translation
		lines  []phased
	)
	for line, origin := range s.Lines() {
		next := phased{Fragment: Fragment{line, origin}}
		if directive, args, ok := findRemoved(line, around); ok {
			text, t := directive.apply(line, args, around)
			t.Origin = origin
			if t.Advice == "" {
				next.Text, next.phase = text, directive.phase
			}
			report = append(report, t)
		}
		lines = append(lines, next)
	}
	return &Section{Kind: s.Kind, Name: s.Name, Fragments: inOldOrder(lines)}, report
}

func hasRemoved(s *surroundings) bool {
	for line := range s.Lines() {
		if _, _, ok := findRemoved(line, s); ok {
			return true
		}
	}
	return false
}

func (r removed) apply(line string, args []Word, s *surroundings) (string, Translation) {
	t := Translation{Old: strings.TrimSpace(line), Advice: cmp.Or(r.advice, "a line with balanced quotes")}
	if _, open := Split(line); r.translate == nil || open != Bare {
		return "", t
	}
	text, ok := r.translate(args)
	switch {
	case !ok:
	case r.phase >= requestEdit && affectsLaterRules(text, s):
		t.Advice += ", and place it yourself among the rules that follow `allow`"
	default:
		t.New, t.Advice = strings.ReplaceAll(strings.TrimSpace(text), "\n  ", "; "), ""
	}
	return text, t
}

func dropped([]Word) (string, bool) { return "", true }

func renamed(to string) func([]Word) (string, bool) {
	return func(args []Word) (string, bool) { return rule(args, to), true }
}

func monitorNet(args []Word) (string, bool) {
	if len(args) != 1 {
		return "", false
	}
	return Directive("http-request return status 200 if { src", args[0].Raw, "}"), true
}

func httpCheck(args []Word) (string, bool) {
	version, rest, _ := strings.Cut(args[2].Value, "\r\n")
	headers, body, _ := strings.Cut("\r\n"+rest, "\r\n\r\n")
	send := []string{"http-check send meth", args[0].Raw, "uri", args[1].Raw, "ver", Quote(version)}
	for header := range strings.SplitSeq(headers, "\r\n") {
		name, value, ok := cutHeader(header)
		if ok {
			send = append(send, "hdr", Quote(name), Quote(Literal(value)))
		} else if header != "" {
			return "", false
		}
	}
	if body != "" {
		send = append(send, "body", Quote(body))
	}
	return Directive("option httpchk") + Directive(send...), len(args) == 3
}

// rule returns a line of the given words, followed by rest as it was written.
func rule(rest []Word, words ...string) string {
	return Directive(append(words, rawOf(rest)...)...)
}

// Literal keeps text from being expanded where HAProxy reads a log format, as
// it does in header values even inside single quotes.
func Literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }
