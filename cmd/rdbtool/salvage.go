package main

import (
	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/salvagejob"
)

func (a *app) salvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage SOURCE -o DEST",
		Short: "Save the keys that can still be read from a damaged RDB",
		Long: `Write every key that can still be read from an RDB, or from the base of an
AOF, that is cut, holed or bit-flipped. Reading resumes after the damage.
Expired keys are kept.

One wrong byte is located by the file's checksum and corrected. Records have no
checksum of their own, so beyond that a flipped bit inside a value cannot be found.`,
		Example: `  rdbtool salvage dump.rdb -o salvaged.rdb
  rdbtool salvage appendonlydir/appendonly.aof.1.base.rdb -o base.rdb
  rdbtool salvage dump.rdb.gz --assume-db 3 --json -o salvaged.rdb`,
		Args: takes("SOURCE"),
	}
	var (
		out       = a.addDestFlags(cmd)
		databases []int
		asJSON    bool
	)
	addAssumeDB(cmd, &databases)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := out.checkName(); err != nil {
			return err
		}
		if asJSON && out.Path == dest.Stdout {
			return usagef("--json and -o - both need standard output")
		}
		out.ReadBack = true
		found, err := salvagejob.Run(cmd.Context(), args[0], salvagejob.Options{
			Options: source.Options{Stdin: a.stdin, Events: a.console.Events()}, Databases: databases,
			NewDest: func(src *source.Source) (*dest.Dest, error) { return out.newDest(cmd.Context(), sources{src}) },
		})
		if err != nil || !asJSON {
			return err
		}
		return printJSON(a.stdout, found)
	}
	return cmd
}

func addAssumeDB(cmd *cobra.Command, databases *[]int) {
	listFlag(cmd.Flags(), databases, "assume-db", "where damage hides the database, go on in `N`: one number, or one for each place", commaSeparated(parseDB))
}
