package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// libraryJob times one of the calls in a process of its own, which has its own peak memory.
func libraryJob(name string) job {
	return job{name: name, run: func(_ *bench, source string) (cost, error) {
		self, err := os.Executable()
		if err != nil {
			return cost{}, err
		}
		return measure(nil, self, "-call", name, source)
	}}
}

// A call uses the library as docs/library.md does, and discards what that writes.
type call func(ctx context.Context, path string) error

var calls = map[string]call{
	"rdb.Entries":      onRDB(readElements),
	"rewrite.WriteRDB": onRDB(func(ctx context.Context, r *rdb.Reader) error { return writeRDB(ctx, r, nil) }),
	"rewrite.WriteAOF": onRDB(func(ctx context.Context, r *rdb.Reader) error {
		_, err := rewrite.WriteAOF(ctx, io.Discard, r, rewrite.WriteOptions{})
		return err
	}),
	"rewrite.Salvage": onFile(func(ctx context.Context, file *os.File) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		found, err := rewrite.Salvage(ctx, file, info.Size(), rewrite.SalvageOptions{})
		if err != nil {
			return err
		}
		return writeRDB(ctx, found.Source(), nil)
	}),
	"aof.Reader": onAOF(func(_ context.Context, log *aof.Log) error {
		for commands := log.Commands(); ; {
			if _, err := commands.Next(); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}),
	"rewrite.Scan": onAOF(func(ctx context.Context, log *aof.Log) error {
		_, err := rewrite.Scan(ctx, log, rewrite.Options{})
		return err
	}),
	"rewrite.Repair": func(ctx context.Context, path string) error {
		_, err := rewrite.Repair(ctx, io.Discard, path, rewrite.RepairOptions{})
		return err
	},
	"rewrite.Replay": onAOF(func(ctx context.Context, log *aof.Log) error {
		result, err := rewrite.Replay(ctx, log, rewrite.Options{})
		if err != nil {
			return err
		}
		source, err := result.Source()
		return writeRDB(ctx, source, err)
	}),
	"rewrite.Undo": onAOF(func(ctx context.Context, log *aof.Log) error {
		rescue, err := rewrite.Undo(ctx, log, rewrite.UndoOptions{Flush: rewrite.OnlyFlush})
		if err != nil {
			return err
		}
		source, err := rescue.Source()
		return writeRDB(ctx, source, err)
	}),
}

// readElements decodes every element of every key.
func readElements(ctx context.Context, r *rdb.Reader) error {
	for e, err := range rdb.Entries(ctx, r) {
		if err == nil && e.Kind == rdb.KindKey {
			err = e.Value.Elements(func(*rdb.Element) error { return nil })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeRDB(ctx context.Context, source rdb.Source, err error) error {
	if err == nil {
		_, err = rewrite.WriteRDB(ctx, io.Discard, source, rewrite.WriteOptions{})
	}
	return err
}

func onFile(use func(context.Context, *os.File) error) call {
	return func(ctx context.Context, path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(use(ctx, file), file.Close())
	}
}

func onRDB(use func(context.Context, *rdb.Reader) error) call {
	return onFile(func(ctx context.Context, file *os.File) error {
		r, err := rdb.NewReader(file)
		if err != nil {
			return err
		}
		return use(ctx, r)
	})
}

func onAOF(use func(context.Context, *aof.Log) error) call {
	return func(ctx context.Context, path string) error {
		log, err := aof.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(use(ctx, log), log.Close())
	}
}
