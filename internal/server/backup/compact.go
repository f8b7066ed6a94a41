package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	maintainInterval = 100 * time.Millisecond
	tidyInterval     = time.Minute
)

var stores = private.Take[private.Stores[aof.Store, aof.StateFunc, aof.Batch]]()

var errCannotReplay = replica.LinkError{Err: errors.New("only a server can replay the AOF")}

// maintain rewrites the AOF and removes old generations. It runs only while the
// follower is attached, so nothing is removed while the primary is gone.
func (f *follower) maintain(ctx context.Context) error {
	var (
		tidyAfter time.Time
		reported  int
	)
	for ; ctx.Err() == nil; retry.Sleep(ctx, maintainInterval) {
		if stores.RewriteDue(f.store) && time.Now().After(f.rewriteAfter) {
			if err := f.rewrite(ctx); errors.Is(err, errCannotReplay) {
				return fmt.Errorf("%w; %w", err, replica.ErrFullSync)
			}
			tidyAfter = time.Time{}
		}
		if time.Now().Before(tidyAfter) {
			continue
		}
		tidyAfter = time.Now().Add(min(f.KeepFor, tidyInterval))
		held, err := f.dir.tidy(ctx, f.KeepFor)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			f.report("cannot tidy the old generations: %v", err)
		case len(held) != reported:
			reported = len(held)
			f.report("%v", held)
		}
	}
	return nil
}

// rewrite replays the AOF on this machine, which costs the primary nothing.
func (f *follower) rewrite(ctx context.Context) error {
	err := stores.RewriteFrom(ctx, f.store, func(cut func() error) (func(io.Writer) error, error) {
		err := cut()
		cutAt := time.Now()
		return func(w io.Writer) error {
			log, err := aof.Open(f.dir.path)
			if err != nil {
				return err
			}
			defer func() { _ = log.Close() }()
			log.Parts = log.Parts[:len(log.Parts)-1]
			if err := writeState(ctx, w, log, rdb.WriterOptions{WrittenAt: cutAt, InAOF: true}); err != nil {
				return err
			}
			return f.dir.retireReplaced(ctx, log.Parts, cutAt)
		}, err
	})
	switch {
	case err == nil:
		f.rewriteDelay = 0
		f.report("rewrote the AOF")
	case ctx.Err() == nil && !errors.Is(err, errCannotReplay):
		// Every try adds a file to the AOF.
		f.rewriteDelay = min(max(2*f.rewriteDelay, time.Minute), time.Hour)
		f.rewriteAfter = time.Now().Add(f.rewriteDelay)
		f.report("rewriting failed, and the AOF goes on; next try in %v: %v", f.rewriteDelay, err)
	}
	return err
}

func (d *directory) writeRDB(w io.Writer) error {
	log, err := aof.Open(d.path)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	return writeState(context.Background(), w, log, rdb.WriterOptions{WrittenAt: time.Now()})
}

// writeState writes the data of an AOF as an RDB, with its expired keys.
func writeState(ctx context.Context, w io.Writer, log *aof.Log, options rdb.WriterOptions) error {
	// The primary's modules may have other settings than the standard ones, and a full sync is then exact.
	result, source, err := replay(ctx, log, rewrite.Options{Modules: rewrite.ModuleOptions{NoDefaults: true}})
	if err != nil {
		return err
	}
	defer result.Close()
	switch {
	case len(result.Failed) > 0:
		// A primary sends only what has worked, so the replay has gone astray.
		return fmt.Errorf("%w: %s fails at %v", errCannotReplay, result.Failed[0].Name, result.Failed[0].First)
	case result.ByName["EVAL"]+result.ByName["EVALSHA"] > 0:
		// The primary may go on to name these scripts by their hashes.
		return fmt.Errorf("%w: it holds scripts in place of their effects", errCannotReplay)
	}
	if result.Base != nil {
		options.Fork, options.Release = result.Base.Fork, result.Base.Release
	}
	return writeEntries(ctx, w, source, options)
}

func writeEntries(ctx context.Context, w io.Writer, source rdb.Source, options rdb.WriterOptions) error {
	options.Version = source.Version()
	out, err := rdb.NewWriter(w, options)
	if err != nil {
		return err
	}
	if err := pipeline.Run(ctx, source, pipeline.ToRDB(out)); err != nil {
		return err
	}
	return out.Close()
}

func replay(ctx context.Context, log *aof.Log, options rewrite.Options) (result *rewrite.Result, source rdb.Source, err error) {
	if result, err = rewrite.Replay(ctx, log, options); err == nil {
		source, err = result.Source()
	}
	if fault.Has[*rewrite.CommandError](err) || fault.Has[*rewrite.ModuleError](err) {
		err = fmt.Errorf("%w: %w", errCannotReplay, err)
	}
	return result, source, err
}
