package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completionCommand writes its own scripts, because those of urfave/cli complete
// neither the values of flags nor words such as sse and poll.
func completionCommand() command {
	scripts := map[string]func([]command) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}
	return command{
		Command: &cli.Command{Name: "completion", Usage: "Print a shell's completion script."},
		forms:   []entry{{"bash|zsh|fish", "Write the script for that shell to standard output."}},
		examples: []entry{
			{"source <(marathon-lb completion bash)", "Complete in this bash; the same works in zsh."},
			{"marathon-lb completion fish > ~/.config/fish/completions/marathon-lb.fish", "Complete in every fish."},
		},
		words:   []string{"bash", "zsh", "fish"},
		minArgs: 1, maxArgs: 1,
		run: func(_ context.Context, in invocation) error {
			return printText(in.Stdout, scripts[in.args[0]](commands()))
		},
	}
}

// choices are the values to offer for a flag.
var choices = map[string]string{"--log-level": "debug info warning error critical", "--log-format": "json", "--access-log": "json text"}

// spellings returns a flag's long and short name, with their dashes.
func spellings(f cli.Flag) []string {
	names := []string{longName(f)}
	for _, letter := range f.Names()[1:] {
		names = append(names, "-"+letter)
	}
	return names
}

func takesPath(f cli.DocGenerationFlag) bool {
	return slices.Contains([]string{"FILE", "FILES", "DIR"}, valueName(f))
}

// takesPaths reports whether the command has arguments that are not fixed words.
func (c command) takesPaths() bool { return c.maxArgs > 0 && len(c.words) == 0 }

// brief returns the first sentence of a flag's Usage.
func brief(f cli.DocGenerationFlag) string {
	sentence, _, _ := strings.Cut(meaning(f), ". ")
	return strings.TrimSuffix(sentence, ".")
}

func commandNames(all []command) (names []string) {
	for _, c := range all[1:] {
		names = append(names, c.Name)
	}
	return names
}

// caseOrder puts the balancer last, with the pattern that matches anything.
func caseOrder(all []command) []command {
	balancer := all[0]
	balancer.Command = &cli.Command{Name: "*", Flags: balancer.Flags}
	return append(slices.Clone(all[1:]), balancer)
}

const bashScript = `_marathon_lb() {
  local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD-1]} words= files=
  [[ $cur == = ]] && cur=
  [[ $prev == = ]] && prev=${COMP_WORDS[COMP_CWORD-2]}
  case ${COMP_WORDS[1]} in
%s  esac
  ((COMP_CWORD == 1)) && words+=' %s'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur")
  if [[ $files && $cur != -* ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$cur")
  fi
}
complete -F _marathon_lb marathon-lb
`

func bashCompletion(all []command) string {
	var b strings.Builder
	for _, c := range caseOrder(all) {
		fmt.Fprintf(&b, "  %s)\n    case $prev in\n", c.Name)
		words := slices.Clone(c.words)
		for _, f := range c.documentedFlags() {
			words = append(words, longName(f))
			switch pattern := strings.Join(spellings(f), "|"); {
			case takesPath(f):
				fmt.Fprintf(&b, "    %s) files=1 ;;\n", pattern)
			case f.TakesValue():
				fmt.Fprintf(&b, "    %s) words='%s' ;;\n", pattern, choices[longName(f)])
			}
		}
		fmt.Fprintf(&b, "    *) words='%s'", strings.Join(words, " "))
		if c.takesPaths() {
			b.WriteString(" files=1")
		}
		b.WriteString(" ;;\n    esac ;;\n")
	}
	return fmt.Sprintf(bashScript, b.String(), strings.Join(commandNames(all), " "))
}

const zshScript = `#compdef marathon-lb
_marathon-lb() {
  local name=
  (( CURRENT > 2 )) && name=$words[2]
  (( CURRENT == 2 )) && compadd -- %s
  case $name in
%s  esac
}
if [[ $funcstack[1] == _marathon-lb ]]; then
  _marathon-lb "$@"
else
  compdef _marathon-lb marathon-lb
fi
`

func zshCompletion(all []command) string {
	var b strings.Builder
	for _, c := range caseOrder(all) {
		fmt.Fprintf(&b, "  %s)\n", c.Name)
		if c.Name != "*" {
			b.WriteString("    shift words; (( CURRENT-- ))\n")
		}
		b.WriteString("    _arguments -s")
		for _, f := range c.documentedFlags() {
			for _, spelling := range spellings(f) {
				fmt.Fprintf(&b, " \\\n      '%s'", zshSpec(f, spelling))
			}
		}
		if c.takesPaths() {
			b.WriteString(" '*:file:_files'")
		} else if len(c.words) > 0 {
			fmt.Fprintf(&b, " '1:argument:(%s)'", strings.Join(c.words, " "))
		}
		b.WriteString(" ;;\n")
	}
	return fmt.Sprintf(zshScript, strings.Join(commandNames(all), " "), b.String())
}

func zshSpec(f cli.DocGenerationFlag, spelling string) string {
	escape := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	spec := spelling + "[" + escape(brief(f)) + "]"
	if isRepeatable(f) {
		spec = "*" + spec
	}
	switch {
	case !f.TakesValue():
		return spec
	case takesPath(f):
		return spec + ":" + escape(valueName(f)) + ":_files"
	}
	return spec + ":" + escape(valueName(f)) + ":(" + choices[longName(f)] + ")"
}

func fishCompletion(all []command) string {
	var b strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace
	for _, c := range all {
		condition := "__fish_seen_subcommand_from " + c.Name
		if c.Name == "" {
			condition = "not " + condition + strings.Join(commandNames(all), " ")
		} else {
			fmt.Fprintf(&b, "complete -c %s -n 'test (count (commandline -opc)) = 1' -a %s -d '%s'\n", program, c.Name, quote(c.Usage))
		}
		start := fmt.Sprintf("complete -c %s -n '%s'", program, condition)
		if !c.takesPaths() {
			fmt.Fprintf(&b, "%s -f -a '%s'\n", start, strings.Join(c.words, " "))
		}
		for _, f := range c.documentedFlags() {
			fmt.Fprintf(&b, "%s%s -d '%s'\n", start, fishSpec(f), quote(brief(f)))
		}
	}
	return b.String()
}

func fishSpec(f cli.DocGenerationFlag) string {
	spec := " -l " + f.Names()[0]
	for _, letter := range f.Names()[1:] {
		spec += " -s " + letter
	}
	switch {
	case !f.TakesValue():
		return spec
	case takesPath(f):
		return spec + " -r -F"
	}
	return spec + " -x -a '" + choices[longName(f)] + "'"
}
