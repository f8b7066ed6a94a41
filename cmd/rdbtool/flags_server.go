package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/server/backupjob"
)

// takeServers are the commands whose SOURCE may be a URL. The others work on a server's files.
var takeServers = []string{"inspect", "dump", "get", "grep", "browse", "check", "diff", "digest", "convert", "split", "restore", "rewrite"}

const fromReplicasUsage = "read an up-to-date replica in the place of each primary"

// serverFlags say how a command reads a SOURCE that is a URL.
type serverFlags struct {
	app *app
	cmd *cobra.Command
	// own has the flags that mean nothing for a file.
	own        *pflag.FlagSet
	connection *connectionFlags
	job        backup.Job
}

// addServerFlags adds them to the commands under parent that take a URL.
func (a *app) addServerFlags(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		a.addServerFlags(cmd)
		if !slices.Contains(takeServers, cmd.Name()) {
			continue
		}
		side := ""
		if cmd.Flags().Lookup("cacert") != nil { // Those are for the server that it writes to.
			side = "source"
		}
		f := &serverFlags{app: a, cmd: cmd, own: pflag.NewFlagSet("server", pflag.ContinueOnError)}
		f.connection = addNetworkFlags(f.own, side)
		f.connection.options.Renames = renameFlag(cmd.Flags(), "rename-command")
		f.own.BoolVar(&f.job.Scan, "scan", false, "read a URL with SCAN and DUMP, where replication is forbidden; gives no single moment")
		f.own.BoolVar(&f.job.FromReplicas, "from-replicas", false, "for a URL, "+fromReplicasUsage)
		f.own.BoolVar(&f.job.AllowEviction, f.connection.options.FlagName("allow-eviction"), false, "read a URL although its server has no room under its maxmemory")
		cmd.Flags().AddFlagSet(f.own)
		a.serverFlags = append(a.serverFlags, f)
	}
}

// serverReader returns how the running command reads the URLs among its sources, or nil if it reads none.
func (a *app) serverReader(paths []string) (_ source.CopyServer, err error) {
	i := slices.IndexFunc(a.serverFlags, func(f *serverFlags) bool { return f.cmd.Flags().Parsed() })
	if i < 0 {
		return nil, nil
	}
	f := a.serverFlags[i]
	named := f.cmd.Flags().Args()
	if f.connection.options.Side != "" {
		named = named[:len(named)-1]
	}
	// One command may open its arguments one by one, and another a source that a flag names.
	urls := slices.DeleteFunc(slices.Concat(named, paths), func(arg string) bool { return !source.IsServerURL(arg) })
	if against, err := f.cmd.Flags().GetStringArray("against"); err == nil {
		urls = append(urls, slices.DeleteFunc(against, func(path string) bool { return !source.IsServerURL(path) })...)
	}
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && len(urls) == 0 {
			err = usagef("--%s needs a SOURCE that is a URL", flag.Name)
		}
	})
	f.connection.options.Shared = slices.ContainsFunc(urls, isTLS)
	for _, path := range paths { // A typing error in the second should not wait for a copy of the first.
		if err == nil && source.IsServerURL(path) {
			_, err = f.connection.endpoint(path)
		}
	}
	return f.copyServer, err
}

func isTLS(url string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(url), "://")
	return strings.Contains(scheme, "rediss") || strings.Contains(scheme, "valkeys")
}

func (f *serverFlags) copyServer(ctx context.Context, url string, keys [][]byte) (source.ServerCopy, error) {
	endpoint, err := f.connection.endpoint(url)
	if err != nil {
		return source.ServerCopy{}, err
	}
	job, err := backup.NewJob(ctx, endpoint)
	if err != nil {
		return source.ServerCopy{}, err
	}
	job.Scan, job.FromReplicas, job.AllowEviction, job.Keys = f.job.Scan, f.job.FromReplicas, f.job.AllowEviction, keys
	job.AllowLoss, _ = f.cmd.Flags().GetBool("allow-loss") // Not every command has it.
	return backupjob.Copy(ctx, job, endpoint.String(), f.app.console.Events())
}
