package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/base/poison"
)

// scratch lends a command the memory in which it works on flat values, so that most commands allocate nothing.
// A command works on copies, and so never sees a block move. A nil scratch allocates a new record each time.
type scratch struct {
	rooms [4]room
	used  int
	// tables has those with keys to close, or blocks to tidy.
	tables []*keyTable
	loans  poison.Loans
	// order is the lowest serial number that a new key may get.
	order uint64
}

type room struct {
	shells shells
	lent   *record
	data   [flatBytes]byte
}

// lend returns a record with a copy of a flat value. It lasts until clear, unless it is given away.
func (d *scratch) lend(f form, data []byte, e expiry) *record {
	if d == nil || d.used == len(d.rooms) {
		return new(shells).around(f, bytes.Clone(data), e)
	}
	room := &d.rooms[d.used]
	d.used++
	data = room.data[:copy(room.data[:], data)]
	if poison.Enabled {
		data = d.loans.Lend(data)
	}
	room.lent = room.shells.around(f, data, e)
	return room.lent
}

// giveAway lets a record that was lent outlast clear, by copying its bytes out of the buffer.
func (d *scratch) giveAway(r *record) {
	for i := 0; d != nil && i < d.used; i++ {
		if room := &d.rooms[i]; room.lent == r {
			room.shells, room.lent = shells{}, nil
			// A value that is not flat has left the room already.
			if _, data := flatten(r.value); data != nil {
				*data = bytes.Clone(*data)
			}
		}
	}
}

// expect notes a table that the next clear must tidy.
func (d *scratch) expect(t *keyTable) {
	if d != nil && !t.expected {
		d.tables, t.expected = append(d.tables, t), true
	}
}

// clear puts the keys that were opened back into their blocks. Nothing that a table has returned
// may be used afterwards, except the records from pin and take.
func (d *scratch) clear() {
	for _, t := range d.tables {
		t.tidy()
	}
	if poison.Enabled {
		d.poison()
	}
	clear(d.tables) // One may have been flushed.
	d.tables, d.used = d.tables[:0], 0
}

// poison overwrites the bytes that were lent, and empties their records, so that a use of one panics.
func (d *scratch) poison() {
	d.loans.Expire()
	for i := range d.used {
		room := &d.rooms[i]
		if room.lent != nil {
			*room.lent = record{}
		}
		room.shells = shells{}
	}
}
