package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/units"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// In the usage texts, a word in backquotes names the flag's value.

func choiceFlag[T ~string](flags *pflag.FlagSet, value *T, name, usage string, choices ...T) {
	parsedFlag(flags, value, name, usage, func(text string) (T, error) { return parseChoice(text, choices) })
}

func parseChoice[T ~string](text string, choices []T) (T, error) {
	if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
		return choice, nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return "", fmt.Errorf("choose from %s", strings.Join(names, ", "))
}

// conflictFlag adds --on-conflict. Every command takes "fail" for it, which here is the default.
func conflictFlag[T ~string](flags *pflag.FlagSet, value *T, usage string, choices ...T) {
	const fail = "fail"
	parsedFlag(flags, value, "on-conflict", usage, func(text string) (T, error) {
		choice, err := parseChoice(text, append(choices, fail))
		if choice == fail {
			return "", err
		}
		return choice, err
	})
}

// parsedFlag adds a flag whose value parse reads.
func parsedFlag[T any](flags *pflag.FlagSet, value *T, name, usage string, parse func(string) (T, error)) {
	flags.Func(name, usage, func(text string) (err error) {
		*value, err = parse(text)
		return err
	})
}

// listFlag adds a flag that may be repeated.
func listFlag[T any](flags *pflag.FlagSet, values *[]T, name, usage string, parse func(string) ([]T, error)) {
	flags.Func(name, usage, func(text string) error {
		parsed, err := parse(text)
		*values = append(*values, parsed...)
		return err
	})
}

// commaSeparated makes a parser of lists of a parser of items.
func commaSeparated[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) (values []T, err error) {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		return values, nil
	}
}

// parseTime reads the value of a time flag, and says which zone it took if none was given.
func (a *app) parseTime(text string) (time.Time, error) {
	t, hasZone, err := units.Time(text, time.Now())
	if err == nil && !hasZone {
		a.say(fmt.Sprintf("%q has no time zone, so it is read in this machine's, %s: %s.", text, t.Format("MST (-07:00)"), display.Time(t)))
	}
	return t, err
}

// parseMoment reads a time, or the number of a command.
func (a *app) parseMoment(text string) (number int64, t time.Time, err error) {
	if _, notNumber := strconv.ParseInt(text, 10, 64); notNumber == nil {
		number, err = parseCommandNumber(text)
	} else {
		t, err = a.parseTime(text)
	}
	return number, t, err
}

func targetFlag(flags *pflag.FlagSet, target *rdb.Target, usage string) {
	parsedFlag(flags, target, "target", usage+", a `SERVER` such as redis-7.2 or valkey-9.0", rdb.ParseTarget)
}

// between makes a parser of whole numbers, which answers any other text with the advice.
func between[T int | int64](least, most T, advice string) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return 0, errors.New(advice)
		}
		return T(n), nil
	}
}

// durationFrom makes a parser of durations, which answers a shorter one with the advice.
func durationFrom(least time.Duration, advice string) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := units.Duration(text)
		if err == nil && d < least {
			err = errors.New(advice)
		}
		return d, err
	}
}

// takes checks the number of arguments against their names. A last name that ends in "..." may repeat.
// It also puts its public name in the place of each link to a source, so that no command ever holds a signature.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for i := range args {
			if slices.Contains([]string{"SOURCE", "A", "B", "URL"}, strings.TrimSuffix(names[min(i, len(names)-1)], "...")) {
				args[i] = storage.SessionOf(cmd.Context()).PublicName(args[i])
			}
		}
		switch {
		case len(args) < len(names):
			return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		case len(args) > len(names) && !strings.HasSuffix(names[len(names)-1], "..."):
			return usagef("%q is one argument too many: give %s", args[len(names)], strings.Join(names, " "))
		}
		return nil
	}
}
