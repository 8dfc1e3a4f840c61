package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// rewrite reads a command line as Python's argparse would. It returns the flags
// in the forms --name and --name=value alone, and the positional arguments.
func rewrite(cmd command, args []string) (options, positional []string, err error) {
	r := rewriter{cmd: cmd, flags: cmd.allFlags(), args: args}
	for r.next < len(args) && err == nil {
		err = r.step()
	}
	if err != nil {
		return nil, nil, err
	}
	// In "-m URL TARGET" the list has swallowed an argument that the command needs.
	if last := len(r.options) - 1; r.endsInList && len(r.positional) < cmd.minArgs {
		return r.options[:last], append(r.positional, args[len(args)-1]), nil
	}
	return r.options, r.positional, nil
}

type rewriter struct {
	cmd   command
	flags []flag
	args  []string
	next  int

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
	_, known := r.lettered(word[1])
	return known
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
		names = append(names, "--"+f.name)
	}
	return usagef("--%s is ambiguous: it could be %s", name, strings.Join(names, ", "))
}

// shorts reads a cluster such as -sH, -sHm URL or -mURL.
func (r *rewriter) shorts(word string) error {
	for rest := word[1:]; rest != ""; {
		f, known := r.lettered(rest[0])
		if !known {
			return r.unknown(word)
		}
		rest = rest[1:]
		if f.kind != kindSwitch || strings.HasPrefix(rest, "=") {
			return r.take(f, strings.TrimPrefix(rest, "="), rest != "")
		}
		r.options = append(r.options, "--"+f.name)
	}
	return nil
}

// named returns the flag of that name, or else those that it abbreviates. Only
// the original's flags can be abbreviated, so a new flag breaks no command line.
func (r *rewriter) named(name string) []flag {
	var matches []flag
	for _, f := range r.flags {
		if f.name == name {
			return []flag{f}
		}
		if !f.ours && name != "" && strings.HasPrefix(f.name, name) {
			matches = append(matches, f)
		}
	}
	return matches
}

func (r *rewriter) lettered(letter byte) (flag, bool) {
	for _, f := range r.flags {
		if f.short != 0 && f.short == letter {
			return f, true
		}
	}
	return flag{}, false
}

// take records a flag with its attached value, or with the words that follow it.
func (r *rewriter) take(f flag, value string, attached bool) error {
	r.sawSecret = r.sawSecret || f.secret
	values := []string{value}
	switch {
	case f.kind == kindSwitch && attached:
		return usagef("--%s takes no value", f.name)
	case f.kind == kindSwitch:
		r.options = append(r.options, "--"+f.name)
		return nil
	case !attached:
		values = r.values(f)
	}
	if len(values) == 0 {
		return usagef("--%s needs a value; write --%[1]s=%s if it starts with a dash", f.name, f.arg)
	}
	for _, value := range values {
		r.options = append(r.options, "--"+f.name+"="+value)
	}
	r.endsInList = len(values) > 1 && r.next == len(r.args)
	return nil
}

func (r *rewriter) values(f flag) []string {
	first := r.next
	for r.next < len(r.args) && !r.isOption(r.args[r.next]) {
		if f.kind == kindList && slices.Contains(r.cmd.words, r.args[r.next]) {
			break
		}
		r.next++
		if f.kind != kindList {
			break
		}
	}
	return r.args[first:r.next]
}

func (r *rewriter) argument(word string) error {
	allowed := len(r.cmd.words) == 0 || slices.Contains(r.cmd.words, word)
	if allowed && len(r.positional) < r.cmd.maxArgs {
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
	if r.cmd.name == "" {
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
func (r *rewriter) closest(name string) (best string) {
	least := 1 + len(name)/3
	for _, f := range r.flags {
		distance := smetrics.WagnerFischer(name, f.name, 1, 1, 1)
		if len(name) >= 3 && (strings.HasPrefix(f.name, name) || strings.HasPrefix(name, f.name)) {
			distance = min(distance, 1+len(name)/6)
		}
		if distance < least {
			best, least = f.name, distance
		}
	}
	return best
}
