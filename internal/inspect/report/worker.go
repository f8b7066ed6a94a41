package report

import (
	"math"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/rdb"
)

// worker reads keys on one goroutine, and allocates nothing for a typical one.
type worker struct {
	*tally
	builder        *Builder
	estimator      *memory.Estimator
	now, writtenAt int64 // Unix milliseconds
	hotWrites      map[keyID]int64
	key            seenKey
	text           []byte

	databases map[int]*Totals
	db        int
	inDB      *Totals

	// These wait for the commit.
	prefixes        *prefix.Batch
	slots, expiries []member
	groups          *groupSums
	sizes           []keySize
}

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		if e.Kind == rdb.KindFunction {
			w.functions++
		}
		return w.addSearchIndexes(e)
	}
	size, err := w.estimator.Estimate(e)
	if err != nil {
		return err
	}
	key, typ, totals := &w.key, e.Value.Type(), Totals{Keys: 1, Memory: size.Bytes}
	key.Entry, key.size, key.elements, key.ttl = e, size, size.Length, noTTL
	if e.HasExpiry {
		totals.WithTTL, key.ttl = 1, w.addExpiry(e, size.Bytes)
	}
	if typ == rdb.TypeString {
		key.elements = 1
	} else if typ != rdb.TypeModule {
		w.byElements.offer(key.elements, key)
	} else if err := w.addModuleKey(key, totals); err != nil {
		return err
	}
	w.byMemory.offer(size.Bytes, key)
	w.encodings[typ][size.Encoding].Add(totals)
	w.database(e.DB).Add(totals)
	w.prefixes.Add(e.Key, totals)
	if w.groups != nil {
		w.groups.add(e.Key, totals)
	}
	if w.builder.comparison != nil {
		w.compare(e, size.Bytes)
	}
	w.slots = append(w.slots, member{int64(checksum.Slot(e.Key)), size.Bytes, e.Key})
	if e.HasIdle {
		w.idle.add(int64(min(e.Idle, math.MaxInt64)), totals)
	}
	if e.HasFreq {
		w.frequency[e.Freq].Add(totals)
	}
	return w.suspect(key, totals)
}

// noTTL is the time to live of a key without an expiry time. That of an overdue key is -1.
const noTTL = math.MaxInt64

// addExpiry returns the seconds that the key had left when the source was written.
func (w *worker) addExpiry(e *rdb.Entry, bytes int64) (ttl int64) {
	totals := Totals{Keys: 1, Memory: bytes, WithTTL: 1}
	if e.Expired(w.now) {
		w.expired.Add(totals)
	}
	ttl = -1
	if !e.Expired(w.writtenAt) {
		ttl = (e.ExpiresAt - w.writtenAt) / 1000
		w.expiries = append(w.expiries, member{e.ExpiresAt / tickMillis, bytes, e.Key})
	}
	w.expiry.add(ttl, totals)
	return ttl
}

func (w *worker) addModuleKey(key *seenKey, totals Totals) error {
	name, _, err := key.Value.Module()
	if err != nil {
		return err
	}
	w.addModule(Module{name, totals, key.Value.Size()})
	return w.suspectFilter(key, totals)
}

func (w *worker) database(db int) *Totals {
	if w.inDB == nil || db != w.db {
		if w.databases[db] == nil {
			w.databases[db] = &Totals{}
		}
		w.db, w.inDB = db, w.databases[db]
	}
	return w.inDB
}

func (w *worker) Commit() error {
	if w.builder.comparison != nil {
		w.commitComparison()
	}
	w.builder.prefixes.Take(w.prefixes)
	w.builder.slots.add(w.slots)
	w.builder.expiries.add(w.expiries)
	w.slots, w.expiries = w.slots[:0], w.expiries[:0]
	if w.groups != nil {
		return w.builder.groups.take(w.groups)
	}
	return nil
}
