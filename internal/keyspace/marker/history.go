package marker

import (
	"math"
	"slices"
)

// A History is the records of earlier runs, each with its place in an AOF. A record counts only for
// the commands before it. The zero value is empty.
type History struct {
	// records has those of the AOF, and those that only the server has.
	records map[Subject][]placed
	// unconfirmed has each command that a record names, until the AOF shows it under that number.
	unconfirmed map[command]struct{}
	latest      int64
}

type placed struct {
	Record
	at int64
}

type command struct {
	number int64
	check  uint32
}

// The places of the records that no command of the AOF appends.
const (
	InBase   = 0
	AfterAOF = math.MaxInt64
)

// Add adds the records that the command with the number at appended. Add those from the server last.
func (h *History) Add(data []byte, at int64) {
	for r := range Records(data) {
		known := at == AfterAOF && slices.ContainsFunc(h.records[r.Subject], func(p placed) bool { return p.Record == r })
		if r.Kind < Counted || known {
			continue
		}
		if h.records == nil {
			h.records, h.unconfirmed = map[Subject][]placed{}, map[command]struct{}{}
		}
		h.records[r.Subject], h.latest = append(h.records[r.Subject], placed{r, at}), max(h.latest, at)
		if number, check := r.Command(); r.Kind != Counted {
			h.unconfirmed[command{number, check}] = struct{}{}
		}
	}
}

// Follows reports whether any record comes after a command.
func (h *History) Follows(number int64) bool { return h.records != nil && h.latest > number }

// Confirm is given each command of the AOF, before Done is asked.
func (h *History) Confirm(number int64, args [][]byte) {
	delete(h.unconfirmed, command{number, Check(args)})
}

// Done reports whether the effect of a command on a key has been undone, and how. A negative number
// stands for a command before the AOF. A record made from another AOF, whose numbers differ, counts for
// every command before it: to apply nothing twice comes first.
func (h *History) Done(key Subject, number int64) (_ Kind, done bool) {
	for _, p := range h.records[key] {
		undone, check := p.Command()
		_, foreign := h.unconfirmed[command{undone, check}]
		if p.at > number && (undone == number || foreign || number < 0) {
			return p.Kind, true
		}
	}
	return 0, false
}

// Reached returns the value that a counter had when the first undo after a command added to it.
func (h *History) Reached(counter Subject, number int64) int64 {
	for _, p := range h.records[counter] {
		if p.at > number {
			return int64(p.Value)
		}
	}
	return 0
}
