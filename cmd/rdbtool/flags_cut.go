package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

func (f *readFlags) addCuts(cmd *cobra.Command) {
	parsedFlag(cmd.Flags(), &f.replay.Until, "until", "read a log up to this `TIME`, such as 2026-12-30T03:00:00Z or @1798761600", f.app.parseTime)
	cmd.Flags().Func("before", "read a log up to command `N` of \"aof log\", or up to its \"flush\"", func(text string) (err error) {
		if f.replay.BeforeFlush = strings.EqualFold(text, "flush"); f.replay.BeforeFlush {
			return nil
		}
		f.replay.Before, err = parseCommandNumber(text)
		return err
	})
}

func parseCommandNumber(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, errors.New("give a command's number, from 1, as \"rdbtool aof log\" shows it")
	}
	return n, nil
}
