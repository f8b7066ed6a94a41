package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/base/units"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// destFlags describe an output.
type destFlags struct {
	app *app
	dest.Options
}

// addOutputFlags adds -o and --force.
func (a *app) addOutputFlags(cmd *cobra.Command, usage string) *destFlags {
	f := &destFlags{app: a}
	f.Stdout = a.stdout
	cmd.Flags().StringVarP(&f.Path, "output", "o", "", usage)
	cmd.Flags().BoolVar(&f.Force, "force", false, "replace the output if it exists")
	addServerStopped(cmd)
	return f
}

// addDestFlags adds all the flags of a DEST.
func (a *app) addDestFlags(cmd *cobra.Command) *destFlags {
	f := a.addOutputFlags(cmd, "write to `DEST`: x.rdb, x.aof or the AOF directory x/; .gz or .zst compresses")
	f.addForm(cmd)
	cmd.Flags().StringVar(&f.Prefix, "appendfilename", "", "the `PREFIX` of an AOF directory's files (default: the source's, or appendonly.aof)")
	f.addEncoding(cmd)
	return f
}

func (f *destFlags) addDatabases(cmd *cobra.Command) {
	parsedFlag(cmd.Flags(), &f.Databases, "databases", "the server that will run the commands has `N` databases (default 16)",
		between(1, math.MaxInt, "give the server's databases setting, a number from 1 up"))
}

// addForm adds --to, and --databases for the forms that hold commands.
func (f *destFlags) addForm(cmd *cobra.Command) {
	choiceFlag(cmd.Flags(), &f.Form, "to", "the `FORM` of DEST, whatever its name: rdb, aof or dir", dest.RDB, dest.AOFFile, dest.Directory)
	f.addDatabases(cmd)
}

func (f *destFlags) addEncoding(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.NoCompression, "no-compression", false, "store the strings of an RDB without LZF")
	cmd.Flags().BoolVar(&f.NoChecksum, "no-checksum", false, "store no CRC-64 in an RDB")
}

// checkName refuses a DEST that is missing or has no clear form, before any source is opened.
func (f *destFlags) checkName() error {
	if f.Path == "" {
		return usagef("-o DEST is missing")
	}
	form, err := dest.FormOf(f.Path, f.Form)
	switch {
	case err != nil:
		return usageError{err}
	case f.Path == dest.Stdout && form == dest.RDB:
		return f.app.refuseTerminal()
	}
	return nil
}

// refuseTerminal keeps raw keys and values away from a terminal.
func (a *app) refuseTerminal() error {
	if console.IsTerminal(a.stdout) {
		return usagef("this output is binary, and would disturb the terminal: redirect it, or use -o FILE")
	}
	return nil
}

// newDest checks that DEST may be written from these sources.
func (f *destFlags) newDest(ctx context.Context, all sources) (*dest.Dest, error) {
	options := f.Options
	options.Sources = source.FilesOf(all)
	for _, src := range all {
		if src.AOF != nil && src.AOF.ManifestPath != "" {
			options.Prefix = cmp.Or(options.Prefix, src.AOF.Prefix)
		}
	}
	if f.Path == dest.Stdout {
		if err := f.app.refuseTerminal(); err != nil {
			return nil, err
		}
	}
	return dest.New(ctx, options)
}

// newFile checks that a plain file, or standard output if there is no -o, may be written from these sources.
func (f *destFlags) newFile(ctx context.Context, all sources) (*storage.Output, error) {
	place := f.Place
	place.Path, place.Sources = cmp.Or(place.Path, dest.Stdout), source.FilesOf(all)
	return storage.NewFile(ctx, place)
}

// convertFlags say what becomes of entries that are written for a server.
type convertFlags struct{ options convert.Options }

func (f *convertFlags) addTarget(cmd *cobra.Command) {
	targetFlag(cmd.Flags(), &f.options.Target, "write for this server and not the source's")
	f.addModules(cmd)
}

func (f *convertFlags) addModules(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.StripModules, "strip-modules", false, "drop module values, module aux data and key metadata")
	cmd.Flags().BoolVar(&f.options.KeepModules, "keep-modules", false, "the target has the modules, so keep their data")
	cmd.MarkFlagsMutuallyExclusive("strip-modules", "keep-modules")
}

func (f *convertFlags) addOnConflict(cmd *cobra.Command) {
	conflictFlag(cmd.Flags(), &f.options.OnConflict, "`WHICH` of the keys of one name to keep: first, last or fail (the default)", prepare.KeepFirst, prepare.KeepLast)
}

// addRenaming adds the adjustments that leave TTLs alone.
func (f *convertFlags) addRenaming(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	o.MapDB = map[int]int{}
	flags.Func("map-db", "move the keys of a database: `FROM=TO` (repeatable)", func(text string) error {
		for pair := range strings.SplitSeq(text, ",") {
			dbs, err := commaSeparated(parseDB)(strings.Replace(pair, "=", ",", 1))
			if err != nil || len(dbs) != 2 {
				return cmp.Or(err, errors.New("give two database numbers, such as 3=0"))
			}
			if to, mapped := o.MapDB[dbs[0]]; mapped && to != dbs[1] {
				return errors.New("one database cannot move to two")
			}
			o.MapDB[dbs[0]] = dbs[1]
		}
		return nil
	})
	listFlag(flags, &o.Prefixes, "rename-prefix", "rename keys that start with OLD: `OLD=NEW` (repeatable; the first that fits counts)", parsePrefix)
}

func (f *convertFlags) addAdjustments(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	f.addRenaming(cmd)
	parsedFlag(flags, &o.Shift, "ttl-shift", "move every expiry time by this `DURATION`, such as 36h, 7d or -10m", units.Duration)
	parsedFlag(flags, &o.Jitter, "ttl-jitter", "delay each key's expiry time by up to this `DURATION`, the same on every run", durationFrom(0, "a delay cannot be negative"))
	flags.BoolVar(&o.DropTTL, "drop-ttl", false, "remove the TTLs of keys and fields; add --keep-expired to revive expired ones")
	cmd.MarkFlagsMutuallyExclusive("drop-ttl", "ttl-jitter")
}

// parsePrefix reads OLD=NEW, where \= is an equals sign within either.
func parsePrefix(text string) ([]prepare.Prefix, error) {
	const escaped = "\x00" // no argument can hold it
	parts := strings.Split(strings.ReplaceAll(text, `\=`, escaped), "=")
	if len(parts) != 2 {
		return nil, errors.New(`give OLD=NEW, with \= for any other equals sign`)
	}
	plain := func(part string) []byte { return []byte(strings.ReplaceAll(part, escaped, "=")) }
	return []prepare.Prefix{{Old: plain(parts[0]), New: plain(parts[1])}}, nil
}

// with returns the options, completed by the flags for reading.
func (f *convertFlags) with(read *readFlags) convert.Options {
	options := f.options
	options.Selection, options.AllowLoss = read.selection, read.replay.AllowLoss
	options.KeepExpired = read.keepExpired || read.selection.TTL == selection.ExpiredTTL && !read.skipExpired
	return options
}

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
	} else if storage.IsRemote(path) {
		return nil, usagef("%q is not on a disk, so it cannot be changed in place: use -o DEST", path)
	}
	return source.Claim(ctx, path)
}
