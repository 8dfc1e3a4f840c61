package cli

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// words splits a command line at spaces; "~" stands for a space within a word.
func words(line string) []string {
	list := strings.Fields(line)
	for i := range list {
		list[i] = strings.ReplaceAll(list[i], "~", " ")
	}
	return list
}

var habits = map[string]string{
	"-m A B C --group x":                      "--marathon=A --marathon=B --marathon=C --group=x",
	"-m A --marathon B -mC -m=D --marathon=E": "--marathon=A --marathon=B --marathon=C --marathon=D --marathon=E",
	"-m A B sse -H":                           "--marathon=A --marathon=B --health-check sse",
	"--dry poll --group sse":                  "--dry --group=sse poll",
	"-sHm A B":                                "--sse --health-check --marathon=A --marathon=B",
	"-dmA":                                    "--dry --marathon=A",
	"--max-reload-retries -1":                 "--max-reload-retries=-1",
	"--health --dr --lru=5":                   "--health-check --dry --lru-cache-capacity=5",
	"--group a,b --group-h":                   "--group=a,b --group-https-by-vhost",
	"--st --r 3":                              "--strict-mode --reload-interval=3",
	"--log-format -~%(message)s":              "--log-format=-~%(message)s",
	"--command=a~b=c -cx~y":                   "--command=a~b=c --command=x~y",
	"--command= --group -":                    "--command= --group=-",
	"-m A -- sse":                             "--marathon=A sse",
}

func TestArgparseHabitsBecomePlainFlags(t *testing.T) {
	for line, want := range habits {
		options, positional, err := rewrite(commands()[0], words(line))
		if got := slices.Concat(options, positional); err != nil || !slices.Equal(got, words(want)) {
			t.Errorf("%s: got %q, %v; want %s", line, got, err, want)
		}
	}
}

var mistakes = map[string]string{
	"--ha x":                          "--ha is ambiguous: it could be --haproxy-map, --haproxy-config",
	"--dry-r":                         `unknown flag "--dry-r": did you mean --dry?`,
	"--helth-check":                   "did you mean --health-check?",
	"--state x":                       "did you mean --state-dir?",
	"-group x":                        "did you mean --group?",
	"-sx":                             `unknown flag "-sx"`,
	"--group --sse":                   "--group needs a value",
	"-m sse":                          "--marathon needs a value",
	"--H":                             `unknown flag "--H"`,
	"--dry=true":                      "--dry takes no value",
	"-d=1":                            "--dry takes no value",
	"see":                             `unexpected argument "see": want sse or poll`,
	"sse poll":                        `unexpected argument "poll"`,
	"--group a b":                     `unexpected argument "b"`,
	"--auth-credentials me hunter2":   "unexpected argument in position 3",
	"--auth-credentials me: -hunter2": "unknown flag in position 3",
	"--auth-credentialz=me:hunter2":   "did you mean --auth-credentials?",
	"--auth-credentials~me:hunter2":   "a flag and its value are two words",
	"-ume:hunter2":                    "unknown flag in position 1",
	"-mA http://me:hunter2@b":         "unexpected argument in position 2",
}

func TestMistakesAreNamedWithoutEchoingCredentials(t *testing.T) {
	for line, want := range mistakes {
		_, _, err := rewrite(commands()[0], words(line))
		expectError(t, line, err, want)
	}
}

func TestListGivesBackTheArgumentThatACommandNeeds(t *testing.T) {
	cmd := command{Command: &cli.Command{Flags: new(settings).marathonFlags()}, minArgs: 1, maxArgs: 1}
	for line, want := range map[string][]string{"-m A B T": {"T"}, "T -m A B": {"T"}, "-m A B -s": nil, "-m A": nil} {
		options, got, err := rewrite(cmd, words(line))
		if err != nil || !slices.Equal(got, want) || slices.Contains(options, "--marathon=T") {
			t.Errorf("%s: got %q %q, %v", line, options, got, err)
		}
	}
}

// FuzzRewrite checks that any command line is a usage error, or has a plain
// form that means the same when it is read again.
func FuzzRewrite(f *testing.F) {
	for _, table := range []map[string]string{habits, mistakes} {
		for line := range table {
			f.Add(strings.Join(words(line), "\x00"))
		}
	}
	cmd := commands()[0]
	f.Fuzz(func(t *testing.T, line string) {
		options, positional, err := rewrite(cmd, strings.Split(line, "\x00"))
		if err != nil {
			if !errors.As(err, new(usageError)) || strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Fatalf("want a usage error of one line, got %q", err)
			}
			return
		}
		for _, option := range options {
			name, _, hasValue := strings.Cut(option, "=")
			if !slices.ContainsFunc(cmd.documentedFlags(), func(f cli.DocGenerationFlag) bool { return longName(f) == name && hasValue == f.TakesValue() }) {
				t.Fatalf("%q is not a plain flag", option)
			}
		}
		again, positionalAgain, err := rewrite(cmd, slices.Concat(options, positional))
		if err != nil || !slices.Equal(again, options) || !slices.Equal(positionalAgain, positional) {
			t.Fatalf("%q %q was read again as %q %q, %v", options, positional, again, positionalAgain, err)
		}
	})
}
