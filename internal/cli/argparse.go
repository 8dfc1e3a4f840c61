package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
)

// The flags of the original programs. Only these can be abbreviated, so that a
// new flag never makes an old command line ambiguous.
var (
	originalCommonFlags = []string{
		"longhelp", "marathon", "marathon-auth-credential-file", "auth-credentials", "dcos-auth-credentials",
		"marathon-ca-cert", "log-level", "log-format", "syslog-socket",
	}
	originalBalancerFlags = slices.Concat(originalCommonFlags, []string{
		"sse", "max-backoff", "lru-cache-capacity", "group", "strict-mode", "health-check", "min-serv-port-ip-per-task",
		"max-serv-port-ip-per-task", "ssl-certs", "haproxy-map", "group-https-by-vhost", "dont-bind-http-https", "dry",
		"haproxy-config", "command", "max-reload-retries", "reload-interval", "skip-validation", "skip-config-cleanup",
		"archive-versions",
	})
	originalZDDFlags = slices.Concat(originalCommonFlags, []string{
		"json", "marathon-lb", "dry-run", "force", "step-delay", "max-wait", "initial-instances", "linear-increase",
		"pre-kill-hook", "new-instances", "resume", "complete-cur", "complete-prev",
	})
)

// takesList reports whether one use of a flag takes several words, as in -m A B.
func takesList(f cli.Flag) bool {
	return longName(f) == "--marathon" || longName(f) == "--marathon-lb"
}

// rewrite reads a command line as Python's argparse would. It returns the flags
// in the forms --name and --name=value alone, and the positional arguments.
func rewrite(cmd command, args []string) (options, positional []string, err error) {
	r := rewriter{cmd: cmd, args: args}
	for r.next < len(args) && err == nil {
		err = r.step()
	}
	if err != nil {
		return nil, nil, err
	}
	// In "-m URL TARGET" the list has swallowed an argument that the command needs.
	_, arguments := cmd.cutMode(r.positional)
	if last := len(r.options) - 1; r.endsInList && len(arguments) < cmd.minArgs {
		return r.options[:last], append(r.positional, args[len(args)-1]), nil
	}
	return r.options, r.positional, nil
}

type rewriter struct {
	cmd  command
	args []string
	next int

	options, positional []string
	onlyPositional      bool // after "--"
	endsInList          bool // the last word is a list's value, and not its first
	sawSecret           bool // from here on, a stray word may be part of a credential
}

func (r *rewriter) step() error {
	word := r.args[r.next]
	r.next++
	switch {
	case r.onlyPositional || !r.isOption(word):
		return r.argument(word)
	case word == "--":
		r.onlyPositional = true
		return nil
	case strings.HasPrefix(word, "--"):
		return r.long(word)
	default:
		return r.shorts(word)
	}
}

var negativeNumber = regexp.MustCompile(`^-(\d+|\d*\.\d+)$`)

// isOption follows argparse: a word that starts with a dash is still a value
// if it is a number, or holds a space and names no flag.
func (r *rewriter) isOption(word string) bool {
	if len(word) < 2 || word[0] != '-' || negativeNumber.MatchString(word) {
		return false
	}
	if !strings.Contains(word, " ") {
		return true
	}
	if name, isLong := strings.CutPrefix(word, "--"); isLong {
		name, _, _ = strings.Cut(name, "=")
		return len(r.named(name)) > 0
	}
	return findFlag(r.cmd.Flags, word[1:2]) != nil
}

func (r *rewriter) long(word string) error {
	name, value, attached := strings.Cut(word[2:], "=")
	matches := r.named(name)
	switch len(matches) {
	case 0:
		return r.unknown(word)
	case 1:
		return r.take(matches[0], value, attached)
	}
	var names []string
	for _, f := range matches {
		names = append(names, longName(f))
	}
	return usagef("--%s is ambiguous: it could be %s", name, strings.Join(names, ", "))
}

// shorts reads a cluster such as -sH, -sHm URL or -mURL.
func (r *rewriter) shorts(word string) error {
	for rest := word[1:]; rest != ""; {
		f := findFlag(r.cmd.Flags, rest[:1])
		if f == nil {
			return r.unknown(word)
		}
		rest = rest[1:]
		if f.TakesValue() || strings.HasPrefix(rest, "=") {
			return r.take(f, strings.TrimPrefix(rest, "="), rest != "")
		}
		r.options = append(r.options, longName(f))
	}
	return nil
}

// named returns the flag with that long name, or else those that it abbreviates.
func (r *rewriter) named(name string) (matches []cli.DocGenerationFlag) {
	for _, f := range r.cmd.documentedFlags() {
		switch long := f.Names()[0]; {
		case long == name:
			return []cli.DocGenerationFlag{f}
		case name != "" && strings.HasPrefix(long, name) && (long == "help" || slices.Contains(r.cmd.abbreviable, long)):
			matches = append(matches, f)
		}
	}
	return matches
}

// take records a flag with its attached value, or with the words that follow it.
func (r *rewriter) take(f cli.DocGenerationFlag, value string, attached bool) error {
	r.sawSecret = r.sawSecret || slices.Contains(secretFlags, f.Names()[0])
	values := []string{value}
	switch {
	case !f.TakesValue() && attached:
		return usagef("%s takes no value", longName(f))
	case !f.TakesValue():
		r.options = append(r.options, longName(f))
		return nil
	case !attached:
		values = r.values(f)
	}
	if len(values) == 0 {
		return usagef("%s needs a value; write %[1]s=%s if it starts with a dash", longName(f), valueName(f))
	}
	for _, value := range values {
		r.options = append(r.options, longName(f)+"="+value)
	}
	r.endsInList = len(values) > 1 && r.next == len(r.args)
	return nil
}

func (r *rewriter) values(f cli.DocGenerationFlag) []string {
	first := r.next
	for r.next < len(r.args) && !r.isOption(r.args[r.next]) {
		if takesList(f) && r.endsList(r.args[r.next], r.next == first) {
			break
		}
		r.next++
		if !takesList(f) {
			break
		}
	}
	return r.args[first:r.next]
}

// endsList reports whether a word is an argument, and not one more URL.
func (r *rewriter) endsList(word string, first bool) bool {
	return slices.Contains(r.cmd.words, word) || len(r.cmd.modes) > 0 && !first && !strings.Contains(word, "://")
}

func (r *rewriter) argument(word string) error {
	allowed := len(r.cmd.words) == 0 || slices.Contains(r.cmd.words, word)
	if _, arguments := r.cmd.cutMode(append(slices.Clip(r.positional), word)); allowed && len(arguments) <= r.cmd.maxArgs {
		r.positional = append(r.positional, word)
		return nil
	}
	what := r.describe(word)
	if flagWithValue.MatchString(word) {
		return usagef("unexpected argument %s: a flag and its value are two words", what)
	}
	if !allowed {
		return usagef("unexpected argument %s: want %s", what, r.choices())
	}
	return usagef("unexpected argument %s", what)
}

func (r *rewriter) choices() string {
	choices := strings.Join(r.cmd.words, " or ")
	if r.cmd.Name == "" {
		choices += ", or a command as the first word"
	}
	return choices
}

var (
	harmlessWord  = regexp.MustCompile(`^[\w./*,-]*$`)
	flagWithValue = regexp.MustCompile(`^--[\w-]+ `)
)

// describe names the current word in an error, by its place if it could be a credential.
func (r *rewriter) describe(word string) string {
	if r.sawSecret || !harmlessWord.MatchString(word) {
		return fmt.Sprintf("in position %d", r.next)
	}
	return fmt.Sprintf("%q", word)
}

func (r *rewriter) unknown(word string) error {
	word, _, _ = strings.Cut(word, "=")
	if best := r.closest(strings.TrimLeft(word, "-")); best != "" {
		return usagef("unknown flag %s: did you mean --%s?", r.describe(word), best)
	}
	return usagef("unknown flag %s", r.describe(word))
}

// closest returns the flag that a name misspells or cuts short, if there is one.
// urfave/cli's SuggestFlag names a flag however far off it is.
func (r *rewriter) closest(name string) (best string) {
	least := 1 + len(name)/3
	for _, f := range r.cmd.Flags {
		long := f.Names()[0]
		distance := smetrics.WagnerFischer(name, long, 1, 1, 1)
		if len(name) >= 3 && (strings.HasPrefix(long, name) || strings.HasPrefix(name, long)) {
			distance = min(distance, 1+len(name)/6)
		}
		if distance < least {
			best, least = long, distance
		}
	}
	return best
}
