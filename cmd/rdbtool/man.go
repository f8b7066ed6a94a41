package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/storage"
)

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man DIR",
		Short:   "Write a man page for each command",
		Example: "  rdbtool man ~/.local/share/man/man1",
		Args:    takes("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if storage.IsRemote(args[0]) {
				return usagef("DIR must be on a disk")
			}
			if err := (fsys.OS{}).MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			cmd.Root().DisableAutoGenTag = true
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Source: "rdbtool", Manual: "rdbtool manual"}, args[0])
		},
	}
}
