package main

import (
	"context"

	"github.com/spf13/cobra"
)

// aofSource is the context key for the SOURCE of an aof command, where a data directory always means its AOF.
type aofSource struct{}

func (a *app) aofCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "aof",
		Short: "Undo a flush or a bad write; repair, list or compact an AOF",
		Example: `  rdbtool aof log appendonlydir --match 'user:*'
  rdbtool aof repair appendonlydir
  rdbtool aof rewrite appendonlydir -o compact`,
		PersistentPreRun: func(cmd *cobra.Command, args []string) {
			if len(args) > 0 {
				cmd.SetContext(context.WithValue(cmd.Context(), aofSource{}, args[0]))
			}
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unknown command %q: choose log, repair or rewrite", args[0])
			}
			return usagef("choose log, repair or rewrite")
		},
	}
	repair := a.aofRepairCommand()
	repair.SuggestFor = []string{"undo", "rescue", "recover", "fix"}
	cmd.AddCommand(a.aofLogCommand(), repair, a.aofRewriteCommand())
	return cmd
}
