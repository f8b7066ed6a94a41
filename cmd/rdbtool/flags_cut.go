package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func (f *readFlags) addCuts(cmd *cobra.Command) {
	stopAt := func(t time.Time) {
		if f.replay.Until.IsZero() || t.Before(f.replay.Until) {
			f.replay.Until = t
		}
	}
	cmd.Flags().Func("until", "read an AOF up to and including the second of this `TIME`, such as 2026-12-30T03:00:00Z or @1798761600", func(text string) error {
		t, err := f.app.parseTime(text)
		stopAt(t)
		return err
	})
	cmd.Flags().Func("before", "read an AOF up to, and without, this `N|TIME|flush`: a command of \"aof log\", a second, or its only flush", func(text string) (err error) {
		if f.replay.BeforeFlush = strings.EqualFold(text, "flush"); f.replay.BeforeFlush {
			return nil
		}
		if _, notNumber := strconv.ParseInt(text, 10, 64); notNumber == nil {
			f.replay.Before, err = parseCommandNumber(text)
			return err
		}
		t, err := f.app.parseTime(text)
		if err != nil {
			return fmt.Errorf("give a command's number or \"flush\", or %w", err)
		}
		stopAt(t.Truncate(time.Second).Add(-time.Millisecond))
		return nil
	})
}

var parseCommandNumber = between[int64](1, math.MaxInt64, `give a command's number, from 1, as "rdbtool aof log" shows it`)

// uncut returns a copy of the flags that reads an AOF to its end. It judges expiry at the same moment.
func (f *readFlags) uncut() *readFlags {
	f.settleNow()
	whole := *f
	whole.replay.Until, whole.replay.Before, whole.replay.BeforeFlush = time.Time{}, 0, false
	return &whole
}
