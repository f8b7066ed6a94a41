package rdb

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/private"
)

// A server sizes its tables by the number of keys that opens each database, and after damage that number is
// the only sign of how many are lost. A [Writer] stores it if it is told beforehand, or can go back to it.

// appendKeyCount gives the counts a fixed size, so that they can be filled in later.
func appendKeyCount(dst []byte, c private.KeyCount) []byte {
	for _, n := range []int64{c.Keys, c.Expiring} {
		dst = binary.BigEndian.AppendUint32(append(dst, length32), uint32(min(n, math.MaxUint32)))
	}
	return dst
}

func (access) DeclareKeys(w *Writer, counts map[int]private.KeyCount) {
	w.declared = maps.Clone(counts)
}

func (enc *encoder) CountFor(w *Writer) { enc.writer = w }

// A tally is the keys that one encoder has made for one database of one writer.
type tally struct {
	tallyPlace
	private.KeyCount
}

type tallyPlace struct {
	writer *Writer
	db     int
}

func (enc *encoder) count(e *Entry) {
	if place := (tallyPlace{enc.writer, e.DB}); enc.tally == nil || enc.tally.tallyPlace != place {
		if enc.tally = enc.tallies[place]; enc.tally == nil {
			enc.tally = &tally{tallyPlace: place}
			enc.tallies[place] = enc.tally
			enc.writer.talliesMutex.Lock()
			enc.writer.tallies = append(enc.writer.tallies, enc.tally)
			enc.writer.talliesMutex.Unlock()
		}
	}
	enc.tally.Add(e.HasExpiry)
}

// appendSelect opens a database. Its count stands only where it is opened first.
func (w *Writer) appendSelect(dst []byte, db int) []byte {
	dst = appendCount(append(dst, opSelectDB), db)
	_, later := w.out.(private.Overwriter)
	if _, opened := w.countsAt[db]; opened || !w.options.Version.has(sinceAux) || !later && w.declared == nil {
		return dst
	}
	dst = append(dst, opResizeDB)
	w.countsAt[db] = w.size + int64(len(dst))
	return appendKeyCount(dst, w.declared[db])
}

// settleCounts checks the counts that were declared, or fills in those that were left open.
func (w *Writer) settleCounts() error {
	counts := map[int]private.KeyCount{}
	for _, t := range w.tallies {
		counts[t.db] = counts[t.db].Plus(t.KeyCount)
	}
	if w.declared != nil {
		if !maps.Equal(counts, w.declared) {
			return errors.New("rdb: the keys that were written are not those that were counted")
		}
		return nil
	}
	blank := checksum.Update(0, appendKeyCount(nil, private.KeyCount{}))
	for db, offset := range w.countsAt {
		stored := appendKeyCount(nil, counts[db])
		if err := w.out.(private.Overwriter).Overwrite(stored, w.size-offset); err != nil {
			return err
		}
		if !w.options.NoChecksum { // the CRC is linear
			w.crc ^= padded(blank^checksum.Update(0, stored), w.size-offset-int64(len(stored)))
		}
	}
	return nil
}

// padded returns what a CRC becomes after so many zero bytes, each of which multiplies it by x^8.
func padded(crc uint64, zeros int64) uint64 {
	const xToThe8 = 1 << (63 - 8) // the top bit stands for x^0
	polynomial := checksum.Update(0, []byte{0x80})
	times := func(a, b uint64) (product uint64) {
		for ; a != 0; a, b = a<<1, b>>1^polynomial&-(b&1) {
			product ^= b & -(a >> 63)
		}
		return product
	}
	for power := uint64(xToThe8); zeros > 0; zeros, power = zeros/2, times(power, power) {
		if zeros%2 == 1 {
			crc = times(crc, power)
		}
	}
	return crc
}
