package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/storage"
)

const serverStoppedFlag = "server-stopped"

// addServerStopped is for a command that can replace an AOF.
func addServerStopped(cmd *cobra.Command) {
	stopped := cmd.Flags().Bool(serverStoppedFlag, false, "replace an AOF even where there is no way to tell that no server is writing to it")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if *stopped {
			cmd.SetContext(publish.WithServerStopped(cmd.Context()))
		}
	}
}

// claimIf keeps other runs away from the AOF that path stands for, if it is to be changed in place.
func claimIf(ctx context.Context, inPlace bool, path string) (release func(), err error) {
	if !inPlace || path == source.Stdin {
		return func() {}, nil
	}
	if storage.IsRemote(path) {
		return nil, usagef("%q is not on a disk, so it cannot be changed in place: use -o DEST", path)
	}
	if location, err := source.Locate(ctx, path, nil); err == nil { // opening it reports an error
		path = location.Path
	}
	if strings.HasSuffix(path, aof.ManifestSuffix) {
		path = filepath.Dir(path)
	}
	return publish.Claim(path)
}
