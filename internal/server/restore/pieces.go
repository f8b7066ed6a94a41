package restore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	// partialMark is in the name under which a huge key is built.
	partialMark = ":rdbtool-partial:"
	// partialLife is when the server removes what a killed restore left behind.
	partialLife = 24 * time.Hour
	// maxStem bounds the part of a name that is hashed again and again in the search for a slot.
	maxStem = 256
)

// eachPiece yields the commands that build the value of e under a name, with no expiry time.
func (sh *shard) eachPiece(e *rdb.Entry, name []byte, target rdb.Target, yield func(*aof.Command) error) (rdb.Losses, error) {
	renamed := *e
	renamed.Key, renamed.HasExpiry = name, false
	written, out := io.Pipe()
	speller := rewrite.NewSpeller(out, rewrite.SpellOptions{Target: target, NoSelect: true, NoRestore: sh.noRestore != ""})
	done := make(chan error)
	go func() {
		err := speller.Encode(&renamed)
		if err == nil {
			err = speller.Flush()
		}
		out.CloseWithError(err)
		done <- err
	}()
	var err error
	for commands := aof.NewReader(written); err == nil; {
		var c *aof.Command
		if c, err = commands.Next(); err == nil {
			err = yield(c)
		}
	}
	written.CloseWithError(err)
	if writeErr := <-done; writeErr != nil || errors.Is(err, io.EOF) {
		err = writeErr
	}
	return speller.Losses(), err
}

// partialName returns a new name in the slot of key. It starts as key does, which the user's ACL may require.
func (sh *shard) partialName(key []byte) []byte {
	stem := slices.Concat(key[:min(len(key), maxStem)], []byte(partialMark), []byte(rand.Text()[:8]), []byte(":"))
	if !sh.info.InCluster() {
		return stem
	} else if len(key) > 0 && len(key) <= maxStem && !bytes.ContainsAny(key, "{}") {
		return slices.Concat(stem, []byte("{"), key, []byte("}"))
	}
	stem = slices.Grow(stem, 20)
	for slot, n := checksum.Slot(key), int64(0); ; n++ {
		if name := strconv.AppendInt(stem, n, 36); checksum.Slot(name) == slot {
			return name
		}
	}
}

// A refusedPiece is an error reply to one of the commands for a huge key.
type refusedPiece string

func (r refusedPiece) Error() string { return string(r) }

// must turns an error reply into an error.
func must(r live.Reply, err error) (int64, error) {
	if r.Failed() {
		err = refusedPiece(r.Failure)
	}
	return r.Number, err
}

// sendPieces builds a huge key under another name, in commands that each hold
// the server up for a moment only, and then gives it its own.
func (w *writing) sendPieces(ctx context.Context, sh *shard, e *rdb.Entry) error {
	if err := sh.link.use(e.DB); err != nil {
		return err
	}
	if w.options.OnConflict != Replace {
		// An error reply here shows again when the key is renamed.
		if r, err := sh.link.Ask("EXISTS", string(e.Key)); err != nil {
			return err
		} else if r.Number > 0 {
			w.metExisting(e.DB, e.Key)
			return nil
		}
	}
	name := string(sh.partialName(e.Key))
	exists, err := w.build(ctx, sh, e, name)
	renamed := false
	if err == nil && exists {
		renamed, err = w.reveal(sh.link, e, name)
	}
	switch {
	case renamed:
		w.tally.written.Add(1)
		return nil
	case err == nil && !exists, e.Expired(sh.now()): // its fields or the key itself, on the way
		w.tally.expired.Add(1)
		if _, ok := errors.AsType[refusedPiece](err); ok {
			err = nil
		}
	case err == nil:
		w.metExisting(e.DB, e.Key)
	}
	_, cleanupErr := sh.link.askAbout(e.Key, "UNLINK", name)
	if refused, ok := errors.AsType[refusedPiece](err); ok {
		w.tally.refuse(func() string { return describeKey(e.DB, e.Key) + ": " + string(refused) })
		err = nil
	}
	return cmp.Or(err, cleanupErr)
}

// build sends the value, and sets partialLife on it as soon as it exists.
func (w *writing) build(ctx context.Context, sh *shard, e *rdb.Entry, name string) (exists bool, err error) {
	keys := 1
	losses, err := sh.eachPiece(e, []byte(name), w.server.Target, func(c *aof.Command) error {
		if err := w.pacer.wait(ctx, keys, len(c.Raw)); err != nil {
			return err
		}
		keys = 0
		if _, err := must(sh.link.sendPiece(e.Key, c)); err != nil || exists {
			return err
		}
		set, err := must(sh.link.askAbout(e.Key, "PEXPIRE", name, strconv.FormatInt(partialLife.Milliseconds(), 10)))
		exists = set == 1
		return err
	})
	for _, loss := range losses {
		w.result.Losses.Add(loss.Kind, e) // under its own name
	}
	return exists, err
}

// reveal gives a built key its expiry time and its name.
func (w *writing) reveal(l *link, e *rdb.Entry, name string) (renamed bool, err error) {
	// A key that was evicted or flushed on the way, and begun again by the next piece, has lost its expiry time.
	if whole, err := must(l.askAbout(e.Key, "PERSIST", name)); err != nil {
		return false, err
	} else if whole != 1 {
		return false, refusedPiece("it was evicted or deleted while it was being built")
	}
	if e.HasExpiry {
		if _, err := must(l.askAbout(e.Key, "PEXPIREAT", name, strconv.FormatInt(e.ExpiresAt, 10))); err != nil {
			return false, err
		}
	}
	if w.options.OnConflict == Replace {
		_, err := must(l.askAbout(e.Key, "RENAME", name, string(e.Key)))
		return err == nil, err
	}
	n, err := must(l.askAbout(e.Key, "RENAMENX", name, string(e.Key)))
	return n == 1, err
}

// IsPartial reports whether a name is one under which a huge key is built.
func IsPartial(name string) bool { return strings.Contains(name, partialMark) }
