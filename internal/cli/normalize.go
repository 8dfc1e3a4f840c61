package cli

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
)

// normalize rewrites a value that urfave/cli would refuse or misread: "yes" for
// true, "010" for ten rather than eight, and "90" for 90 seconds.
func normalize(f cli.Flag, value string) (string, error) {
	switch f.(type) {
	case *cli.BoolFlag:
		switch strings.ToLower(strings.TrimSpace(value)) {
		case "true", "t", "yes", "y", "on", "1":
			return "true", nil
		case "false", "f", "no", "n", "off", "0":
			return "false", nil
		}
		return "", errors.New("want true or false")
	case *cli.IntFlag:
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
		if err != nil {
			return "", errors.New("want a whole number of up to nine digits")
		}
		return strconv.FormatInt(n, 10), nil
	case *cli.DurationFlag:
		d, err := parseSeconds(value)
		return d.String(), err
	}
	return value, nil
}

// normalizeOptions normalizes the options that rewrite returns. Of a flag that
// holds one value, only the last use counts.
func (c command) normalizeOptions(options []string) (normalized []string, err error) {
	for i, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		f := findFlag(c.Flags, strings.TrimPrefix(name, "--"))
		if !isRepeatable(f) && mentions(options[i+1:], f) {
			continue
		}
		if hasValue {
			text, err := normalize(f, value)
			if err != nil {
				return nil, badValue(name, value, err)
			}
			option = name + "=" + text
		}
		normalized = append(normalized, option)
	}
	return normalized, nil
}

// normalizeVariables normalizes the flags' variables in the environment of the
// process, where urfave/cli reads them, until restore is called. It unsets those
// that do not count: empty ones, and those whose flag is on the command line.
func (c command) normalizeVariables(options []string) (restore func(), err error) {
	original := map[string]string{}
	restore = sync.OnceFunc(func() {
		for name, value := range original {
			_ = os.Setenv(name, value) // it came from the environment, so it fits
		}
	})
	for _, f := range c.documentedFlags() {
		for _, name := range f.GetEnvVars() {
			value, found := os.LookupEnv(name)
			if !found {
				continue
			}
			original[name] = value
			if value == "" || mentions(options, f) {
				err = os.Unsetenv(name)
			} else if text, invalid := normalize(f, value); invalid != nil {
				err = badValue(name, value, invalid)
			} else {
				err = os.Setenv(name, text)
			}
			if err != nil {
				return restore, err
			}
		}
	}
	return restore, nil
}

func mentions(options []string, f cli.Flag) bool {
	return slices.ContainsFunc(options, func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return name == longName(f)
	})
}

func longName(f cli.Flag) string { return "--" + f.Names()[0] }

func isRepeatable(f cli.Flag) bool {
	slice, ok := f.(cli.DocGenerationSliceFlag)
	return ok && slice.IsSliceFlag()
}
