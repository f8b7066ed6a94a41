package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/check"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SOURCE...",
		Short: "Say whether a file is OK or damaged, and which servers load it",
		Long: `Decode everything in each source, and exit 0 only if all are OK.

Besides damage and a wrong checksum, this finds what the stock checkers pass and
a server then refuses: a key twice in one database, an unknown command, an empty
manifest, a RESTORE whose payload cannot be read. An AOF whose last command is
torn is DAMAGED. A newer or foreign format is named, and exits 1 as NOT CHECKED.

--max-age and --min-keys watch a backup. A follower is as old as its last contact
with its server, and a cluster's backup as its oldest shard.`,
		Example: `  rdbtool check dump.rdb
  rdbtool check /var/lib/redis --json
  rdbtool check dump.rdb --target redis-7.2
  rdbtool check nightly.rdb --max-age 26h --min-keys 1000`,
		Args: takes("SOURCE..."),
	}
	var (
		read    = &readFlags{app: a}
		options check.Options
		server  destFlags
		asJSON  bool
	)
	read.addRenames(cmd)
	addMaxMemory(cmd)
	targetFlag(cmd.Flags(), &options.Target, "exit 1 unless this server loads the source as it is")
	server.addDatabases(cmd)
	parsedFlag(cmd.Flags(), &options.MaxAge, "max-age", "exit 1 if the data is older than this `DURATION`, such as 26h", durationFrom(1, "the age must be above zero"))
	parsedFlag(cmd.Flags(), &options.MinKeys, "min-keys", "exit 1 if there are fewer than `N` keys; replays an AOF", between[int64](0, math.MaxInt64, "give a whole number from 0 up"))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each source")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		worst := 0
		options.Renames, options.Databases = read.replay.Renames, server.Databases
		for _, path := range args {
			report, err := a.check(cmd.Context(), path, options)
			if report != nil {
				err = cmp.Or(err, printReport(a.stdout, asJSON, report, report.Lines))
			}
			if err != nil && (len(args) == 1 || cmd.Context().Err() != nil) {
				return err
			}
			worst = max(worst, a.report(cmd.Context(), cmd, err))
		}
		return []error{nil, errReported, errors.New("not every source could be checked")}[worst]
	}
	return cmd
}

// check returns a report unless the source could not be read, and an error unless it passed.
func (a *app) check(ctx context.Context, path string, options check.Options) (*check.Report, error) {
	report := &check.Report{Source: source.PublicName(path)}
	all, err := a.open(ctx, []string{path}, source.Options{})
	if err == nil {
		defer all.close()
		options.Events, options.Now = a.console.Events(), time.Now()
		report, err = check.Source(ctx, all[0], options)
		err = all.about(err)
	}
	if err != nil && !fault.IsData(err) {
		return nil, err
	}
	if err != nil {
		report.SetError(err)
	}
	return report, err
}
