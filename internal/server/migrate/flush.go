package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
)

// mostFlushedAtOnce bounds the names that a flush removes in one transaction: the target queues them all, and then serves nobody else.
const mostFlushedAtOnce = 250_000

// mostFlushedBytes is the same for their size.
const mostFlushedBytes = 16 << 20

var errInSteps = errors.New("no transaction can hold the flush")

func (a *applier) flushSource(spec *command.Spec, args [][]byte) error {
	a.feed.flushes.Add(1)
	what, flushed := spec.Name, a.at.DB
	if spec.Name == "FLUSHDB" {
		what = fmt.Sprintf("FLUSHDB of database %d", flushed)
	}
	switch {
	case spec.Name == "FLUSHDB" && !a.picksDB(flushed):
		return nil
	case !a.PassFlush:
		return haltError{fmt.Errorf("%v has run %s; %w", a.feed, what, ErrFlush)}
	case a.fenced.Load():
		return a.stillWritten(args)
	}
	a.report("%v has run %s; removing its keys from the target", a.feed, what)
	a.voidComparison()
	// A stop waits for this as long as the links last: a part of it would cost a new copy.
	ctx := context.WithoutCancel(a.ctx)
	in := func(db, slot int) bool { return a.feed.hasSlot(slot) && (spec.Name == "FLUSHALL" || db == flushed) }
	if a.transaction.Known() && !a.target.InCluster() {
		if err := a.flushInBatch(ctx, in); !errors.Is(err, errInSteps) {
			return err
		}
	}
	return a.outsideBatch(func() error { return a.removeOwn(ctx, a.target, in) })
}

// A flush is the keys that one removes.
type flush struct {
	keys []key
	// fields are those that it takes out of the ledger.
	fields []string
	size   int
}

func (f *flush) add(keys []key, fields []string) error {
	f.keys, f.fields = append(f.keys, keys...), append(f.fields, fields...)
	for _, k := range keys {
		f.size += len(k.name)
	}
	if max(len(f.keys), len(f.fields)) > mostFlushedAtOnce || f.size > mostFlushedBytes {
		return errInSteps
	}
	return nil
}

// flushInBatch removes the keys that the target has, and those that the batch will have made. With errInSteps it has changed nothing.
func (a *applier) flushInBatch(ctx context.Context, in scope) error {
	if err := a.settle(); err != nil {
		return err
	}
	var f flush
	find := a.findFlushedByName
	if a.hasLedger {
		find = a.findFlushedInLedger
	}
	if err := find(ctx, in, &f); err != nil {
		return err
	}
	for _, field := range f.fields {
		a.building.flushed = append(a.building.flushed, keyOfField(field))
	}
	return a.target.byPlace(f.keys, func(_ *conn, db int, names []string) error {
		l, err := a.lane(db, noSlot)
		if err != nil {
			return err
		}
		l.endGroup()
		for some := range slices.Chunk(names, maxGroupKeys) {
			l.add(append([]string{"UNLINK"}, some...)...)
		}
		a.building.size = maxBatch // so that it goes at the end of the transaction
		return nil
	})
}

func (a *applier) findFlushedInLedger(ctx context.Context, in scope, f *flush) error {
	err := a.scanLedger(ctx, a.target, in, func(_ string, written []key, fields []string) error { return f.add(written, fields) })
	if err != nil {
		return err
	}
	for k, use := range a.building.keys {
		if in(use.db, use.slot) {
			f.keys, a.building.keys[k] = append(f.keys, k), keyUse{use.origin, true}
		}
	}
	return nil
}

func (a *applier) findFlushedByName(ctx context.Context, in scope, f *flush) error {
	add := func(db int, name string) error {
		if isBookkeeping(db, name) || !in(db, checksum.Slot([]byte(name))) {
			return nil
		}
		return f.add([]key{{db, name}}, nil)
	}
	if err := a.building.lanes[0].eachKey(add); err != nil {
		return err
	}
	return a.eachOwn(ctx, a.target, in, func(_ *conn, db int, names []string) (err error) {
		for i := 0; i < len(names) && err == nil; i++ {
			err = add(db, names[i])
		}
		return err
	})
}

// eachKey visits those that the lane may make. It fails with errInSteps at a command that does not name them.
func (l *lane) eachKey(visit func(db int, name string) error) (err error) {
	l.endGroup()
	db := 0
	for commands := resp.New(bytes.NewReader(l.wire)); err == nil; {
		if err := commands.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		args := commands.Args
		switch spec := command.Standard().Lookup(args); {
		case command.IsAny(args[0], "SELECT"):
			db, _ = strconv.Atoi(string(args[1])) // as use wrote it
		case command.IsAny(args[0], "MULTI", "FUNCTION"):
		case spec == nil || !spec.HasKeys():
			return errInSteps
		default:
			for _, k := range keysOfCommand(spec, args, db) {
				if err == nil {
					err = visit(k.db, k.name)
				}
			}
		}
	}
	return err
}
