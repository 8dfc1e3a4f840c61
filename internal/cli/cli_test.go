package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/urfave/cli/v2"
)

func TestMain(m *testing.M) {
	main := func() { os.Exit(Main(context.Background(), os.Args, Host("1.2.3"))) }
	testscript.Main(m, map[string]func(){"marathon-lb": main, "marathon_lb.py": main, "run": main})
}

func TestCommandLine(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0") // else each run under -race idles for a second
			return nil
		},
	})
}

func TestFlagReferenceIsFresh(t *testing.T) {
	const path = "../../docs/reference/flags.md"
	if os.Getenv("UPDATE_GOLDEN") == "1" {
		if err := os.WriteFile(path, []byte(flagReference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); string(got) != flagReference() {
		t.Errorf("docs/reference/flags.md is stale (%v): run make docs", err)
	}
}

func TestTablesAreCompleteAndWithoutClashes(t *testing.T) {
	for _, c := range commands() {
		if c.Usage == "" || len(c.forms) == 0 || len(c.examples) == 0 {
			t.Errorf("%s lacks a summary, a form or an example", c.title())
		}
		var names []string
		for _, f := range c.documentedFlags() {
			if f.(cli.CategorizableFlag).GetCategory() == "" || !strings.HasSuffix(f.GetUsage(), ".") || (valueName(f) != "") != f.TakesValue() {
				t.Errorf("%s %s lacks a group, a sentence or a name for its value", c.title(), longName(f))
			}
			names = append(names, f.Names()...)
		}
		slices.Sort(names)
		if n := len(names); len(slices.Compact(names)) != n {
			t.Errorf("%s has two flags of one name or letter", c.title())
		}
	}
}

func TestEveryNewFlagHasAVariableOfItsName(t *testing.T) {
	onlyChangeOutput := []string{"help", "version", "strict", "json"}
	for _, c := range commands() {
		for _, f := range c.documentedFlags() {
			name := f.Names()[0]
			if slices.Contains(c.abbreviable, name) || slices.Contains(onlyChangeOutput, name) {
				continue
			}
			if want := env(strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); !slices.Equal(f.GetEnvVars(), want) {
				t.Errorf("%s --%s has the variables %q, want %q", c.title(), name, f.GetEnvVars(), want)
			}
		}
	}
}

func TestCommandIsChosenByProgramNameOrFirstWord(t *testing.T) {
	all := commands()
	for line, want := range map[string]string{
		"":                        " []",
		"/marathon-lb/run sse":    " [sse]",
		"marathon_lb.py -d":       " [-d]",
		"/marathon-lb/zdd.py man": "zdd [man]",
		"marathon-lb zdd -f":      "zdd [-f]",
		"marathon-lb --group man": " [--group man]",
	} {
		if cmd, rest := choose(all, words(line)); fmt.Sprint(cmd.Name, " ", rest) != want {
			t.Errorf("%s: got %q with %q, want %s", line, cmd.Name, rest, want)
		}
	}
}

func TestErrorsDecideTheExitStatus(t *testing.T) {
	for want, err := range map[string]error{
		"0 ":                                   nil,
		"1 marathon-lb x: at http://a:***@b\n": errors.New("at http://a:hunter2@b"),
		"2 marathon-lb x: no\nRun 'marathon-lb x --help' for usage.\n": usageError("no"),
		"3 ":                          exitError{status: 3},
		"7 marathon-lb x: step: no\n": fmt.Errorf("step: %w", exitError{7, errors.New("no")}),
	} {
		var out strings.Builder
		status := report(&out, command{Command: &cli.Command{Name: "x"}}, err)
		if got := fmt.Sprint(status, " ", out.String()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
