package main

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// seriesFlags are for backups that run unattended.
type seriesFlags struct {
	keep   int
	asJSON bool
}

func (f *seriesFlags) add(cmd *cobra.Command) {
	parsedFlag(cmd.Flags(), &f.keep, "keep", "with {time} in DEST, remove all but the last `N` backups of that pattern", between(1, math.MaxInt, "give a number from 1 up"))
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the report as JSON")
}

func (f *seriesFlags) check(path string, follows bool) error {
	switch series, err := storage.ParseSeries(path); {
	case err != nil:
		return usageError{err}
	case follows && (series != nil || f.keep > 0 || f.asJSON):
		return usagef("{time}, --keep and --json are for single backups; --follow has --keep-for and --metrics")
	case follows && storage.IsRemote(path):
		return usagef("--follow appends to its files, so it needs a directory on a disk")
	case f.keep > 0 && series == nil:
		return usagef("--keep needs {time} in DEST, as in -o 'backups/db-{time}.rdb.zst'")
	case f.asJSON && path == dest.Stdout:
		return usagef("--json and -o - both need standard output")
	}
	return nil
}
