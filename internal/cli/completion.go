package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

func completionCommand() command {
	scripts := map[string]func([]command) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}
	return command{
		name:    "completion",
		summary: "Print a shell's completion script.",
		forms:   []entry{{"bash|zsh|fish", "Write the script for that shell to standard output."}},
		examples: []entry{
			{"source <(marathon-lb completion bash)", "Complete in this bash; the same works in zsh."},
			{"marathon-lb completion fish > ~/.config/fish/completions/marathon-lb.fish", "Complete in every fish."},
		},
		words:   []string{"bash", "zsh", "fish"},
		minArgs: 1, maxArgs: 1,
		run: func(_ context.Context, in invocation) error {
			_, err := io.WriteString(in.Stdout, scripts[in.args[0]](commands()))
			return err
		},
	}
}

// spellings returns the flag's long and short name, with their dashes.
func (f flag) spellings() []string {
	if f.short == 0 {
		return []string{"--" + f.name}
	}
	return []string{"--" + f.name, "-" + string(rune(f.short))}
}

func (f flag) takesPath() bool { return strings.HasPrefix(f.arg, "FILE") || f.arg == "DIR" }

// takesPaths reports whether the command has arguments that are not fixed words.
func (c command) takesPaths() bool { return c.maxArgs > 0 && len(c.words) == 0 }

// brief returns the first sentence of the flag's doc.
func (f flag) brief() string {
	sentence, _, _ := strings.Cut(plain(f.doc), ". ")
	return strings.TrimSuffix(sentence, ".")
}

func commandNames(all []command) (names []string) {
	for _, c := range all[1:] {
		names = append(names, c.name)
	}
	return names
}

// caseOrder puts the balancer last, with the pattern that matches anything.
func caseOrder(all []command) []command {
	balancer := all[0]
	balancer.name = "*"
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
		fmt.Fprintf(&b, "  %s)\n    case $prev in\n", c.name)
		words := slices.Clone(c.words)
		for _, f := range c.allFlags() {
			words = append(words, "--"+f.name)
			switch pattern := strings.Join(f.spellings(), "|"); {
			case f.takesPath():
				fmt.Fprintf(&b, "    %s) files=1 ;;\n", pattern)
			case f.kind != kindSwitch:
				fmt.Fprintf(&b, "    %s) words='%s' ;;\n", pattern, strings.Join(f.choices, " "))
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
		fmt.Fprintf(&b, "  %s)\n", c.name)
		if c.name != "*" {
			b.WriteString("    shift words; (( CURRENT-- ))\n")
		}
		b.WriteString("    _arguments -s")
		for _, f := range c.allFlags() {
			for _, spelling := range f.spellings() {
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

func zshSpec(f flag, spelling string) string {
	escape := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	spec := spelling + "[" + escape(f.brief()) + "]"
	if f.kind == kindRepeated || f.kind == kindList {
		spec = "*" + spec
	}
	switch {
	case f.kind == kindSwitch:
		return spec
	case f.takesPath():
		return spec + ":" + escape(f.arg) + ":_files"
	}
	return spec + ":" + escape(f.arg) + ":(" + strings.Join(f.choices, " ") + ")"
}

func fishCompletion(all []command) string {
	var b strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace
	for _, c := range all {
		condition := "__fish_seen_subcommand_from " + c.name
		if c.name == "" {
			condition = "not " + condition + strings.Join(commandNames(all), " ")
		} else {
			fmt.Fprintf(&b, "complete -c %s -n 'test (count (commandline -opc)) = 1' -a %s -d '%s'\n", program, c.name, quote(c.summary))
		}
		start := fmt.Sprintf("complete -c %s -n '%s'", program, condition)
		if !c.takesPaths() {
			fmt.Fprintf(&b, "%s -f -a '%s'\n", start, strings.Join(c.words, " "))
		}
		for _, f := range c.allFlags() {
			fmt.Fprintf(&b, "%s%s -d '%s'\n", start, fishSpec(f), quote(f.brief()))
		}
	}
	return b.String()
}

func fishSpec(f flag) string {
	spec := " -l " + f.name
	if f.short != 0 {
		spec += " -s " + string(rune(f.short))
	}
	switch {
	case f.kind == kindSwitch:
		return spec
	case f.takesPath():
		return spec + " -r -F"
	}
	return spec + " -x -a '" + strings.Join(f.choices, " ") + "'"
}
