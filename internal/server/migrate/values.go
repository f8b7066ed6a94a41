package migrate

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/diff"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// If the target's counts of commands cannot rule out that another client has changed a key of the sync, a cut-over compares
// the values: all before the fence, and behind it those that differed or have been written since. A later write
// of another client is to a key that has the source's last value, so it is as if it came after the cut-over.

const (
	// The DUMPs of a round trip wait in the server's memory, so their number follows the size of the last ones.
	mostDumps, mostDumpBytes = 64, 1 << 20
	// fieldMargin leaves out the hash fields that may expire between the reads of the two sides.
	fieldMargin = time.Minute
)

// A fingerprint stands for the value and the expiry time of a key.
type fingerprint struct {
	sum    uint64
	expiry int64
	// mayDrift is set for a value that the same commands need not build alike on two servers.
	mayDrift bool
}

// isReplicated is false of the parts that each server changes with no word to its replicas.
func isReplicated(part diff.Part) bool {
	return part != diff.PartConsumer && part != diff.PartPending && part != diff.PartProducerRecord
}

// hashDump takes held times for the real ones, and leaves out the fields that expire before horizon.
func (p *fingerprint) hashDump(dump []byte, horizon int64, fields *selection.FieldEditor) error {
	e, _, err := rdb.ParseDump(dump)
	if err != nil {
		return err
	}
	hasFields, _, err := fields.Edit(&e, func(time int64) (int64, selection.FieldFate) {
		if time = fieldHold.release(time); time < horizon {
			return time, selection.FieldGone
		}
		return time, selection.FieldTimed
	})
	if err != nil || !hasFields {
		return err
	}
	p.mayDrift = e.Value.Type() == rdb.TypeModule
	if e.Value.Type() == rdb.TypeString {
		err = e.Value.Elements(func(el *rdb.Element) error {
			p.mayDrift = bytes.HasPrefix(el.Data, []byte("HYLL")) // its layout follows the server's settings
			return nil
		})
	}
	if err == nil {
		p.sum, err = diff.Fingerprint(&e, isReplicated)
	}
	return err
}

func (c *conn) fingerprints(db int, names []string, horizon int64) ([]fingerprint, error) {
	expiries, err := (&expiryReader{conn: c, db: db}).keyExpiries(names)
	if err != nil {
		return nil, err
	}
	var fields selection.FieldEditor
	prints := make([]fingerprint, 0, len(names))
	for count := 1; len(prints) < len(names); {
		dumps, err := c.each(db, "DUMP", names[len(prints):min(len(prints)+count, len(names))])
		if err != nil {
			return nil, err
		}
		largest := 1
		for _, dump := range dumps {
			p := fingerprint{expiry: keyHold.release(expiries[len(prints)])}
			if dump.IsNull {
				p.expiry = gone
			} else if err := p.hashDump(dump.Text, horizon, &fields); err != nil {
				return nil, fmt.Errorf("%v: %s: %w", c.node, describeKey(db, names[len(prints)]), err)
			}
			prints, largest = append(prints, p), max(largest, len(dump.Text))
		}
		count = max(1, min(4*count, mostDumps, mostDumpBytes/largest))
	}
	return prints, nil
}

// eachChanged visits the index of each key that both sides have, with different values or expiry times.
func eachChanged(c *conn, t *target, db int, names []string, keys []key, visit func(i int, mayDrift bool) error) error {
	horizon := time.Now().Add(fieldMargin).UnixMilli()
	// DUMP would make every key look used to the source's eviction. A server before Redis 7.2 cannot help that.
	if !c.isAskedNotToTouch {
		_, _ = c.Ask("CLIENT", "NO-TOUCH", "ON") // a broken link shows at the next command
		c.isAskedNotToTouch = true
	}
	onSource, err := c.fingerprints(db, names, horizon)
	if err != nil {
		return err
	}
	onTarget := make(map[key]fingerprint, len(keys))
	err = t.byPlace(keys, func(c *conn, db int, names []string) error {
		prints, err := c.fingerprints(db, names, horizon)
		for i, p := range prints {
			onTarget[key{db, names[i]}] = p
		}
		return err
	})
	for i := 0; i < len(keys) && err == nil; i++ {
		want, got := onSource[i], onTarget[keys[i]]
		if sendsTTLs(c.line) && want.expiry != never && got.expiry != never && got.expiry != gone {
			got.expiry = want.expiry // the cut-over sets the exact time
		}
		if want.expiry != gone && got.expiry != gone && (want.sum != got.sum || want.expiry != got.expiry) {
			err = visit(i, want.mayDrift && got.mayDrift)
		}
	}
	return err
}

// compareValues is for a fenced source. A key that differs stops the sync, unless the source's may replace it.
func (s *session) compareValues(ctx context.Context, conns sourceConns, lists *shortlists) error {
	var replaced atomic.Int64
	compared := lists.compared
	needsScan := compared == nil || !compared.hasValues || compared.differs.Load() || lists.isVoid.Load()
	err := s.onEachShard(ctx, conns, func(ctx context.Context, f *feed, c *conn, t *target) error {
		visit := func(db int, names []string, keys []key) error {
			return eachChanged(c, t, db, names, keys, func(i int, mayDrift bool) error {
				k := keys[i]
				if s.OnConflict != restore.Replace && !mayDrift {
					return fmt.Errorf("%w: %v is not as on the source", ErrOtherWriter, k)
				}
				replaced.Add(1)
				if err := lists.held[t.ShardOf([]byte(k.name))].add(k.db, []string{k.name}); err != nil {
					return err
				}
				return s.copyWhole(c, db, names[i], t, k)
			})
		}
		if needsScan {
			return s.eachWritten(ctx, f, c, t, func(db int) bool { return !s.picksDB(db) }, visit)
		}
		return compared.unsettled[f].each(ctx, func(db int, names []string) error {
			return visit(db, names, s.onTarget(db, names))
		})
	}).Wait()
	if count := replaced.Load(); count > 0 {
		s.report("copied %s again that differed on the target", display.Count(count, "key"))
	}
	return err
}
