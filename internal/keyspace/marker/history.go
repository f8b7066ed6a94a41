package marker

import (
	"math"
	"slices"
)

// A History is the records of earlier runs, each with its place in an AOF. A record counts only for
// the commands before it. The zero value is empty, and so is a nil one for For and HasAfter.
type History struct {
	bySubject map[Subject][]placed
	// byCommand has the same by the number in them, which is foreign if the AOF has another command there.
	byCommand map[subjectAt][]placed
	// unconfirmed has each command that a record names, until the AOF shows it under that number.
	unconfirmed map[command]bool
	numbers     map[int64]bool
	unfinished  map[Kind]bool
	inAOF       map[Record]bool
	latest      int64
}

type placed struct {
	Record
	at int64
}

type subjectAt struct {
	Subject
	number int64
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

// foreign is the number under which records from another AOF are filed.
const foreign = -1

// Add adds the records that the command with the number at appended. Add those from the server last.
func (h *History) Add(data []byte, at int64) {
	for r := range Records(data) {
		if r.Kind < Finished || at == AfterAOF && h.inAOF[r] {
			continue
		}
		if h.inAOF == nil {
			*h = History{bySubject: map[Subject][]placed{}, unconfirmed: map[command]bool{}, numbers: map[int64]bool{}, unfinished: map[Kind]bool{}, inAOF: map[Record]bool{}}
		}
		h.inAOF[r] = true
		if r.Kind == Finished {
			h.unfinished[Kind(r.Subject)] = false
			continue
		}
		h.bySubject[r.Subject], h.latest = append(h.bySubject[r.Subject], placed{r, at}), max(h.latest, at)
		if number, check := r.Command(); r.Kind != Counted {
			h.unconfirmed[command{number, check}], h.numbers[number], h.unfinished[r.Kind] = true, true, r.Kind > OwnName
		}
	}
}

// Follows reports whether any record comes after a command.
func (h *History) Follows(number int64) bool { return len(h.bySubject) > 0 && h.latest > number }

// Confirm is given each command of the AOF, and then Settle is called, before anything is asked.
func (h *History) Confirm(number int64, args [][]byte) {
	if h.numbers[number] {
		delete(h.unconfirmed, command{number, Check(args)})
	}
}

// Settle files the records.
func (h *History) Settle() {
	h.byCommand, h.inAOF = map[subjectAt][]placed{}, nil
	for subject, records := range h.bySubject {
		for _, p := range records {
			if e := h.describe(p); len(records) > fewRecords && e.IsForeign {
				h.byCommand[subjectAt{subject, foreign}] = append(h.byCommand[subjectAt{subject, foreign}][:0], p)
			} else if len(records) > fewRecords {
				h.byCommand[subjectAt{subject, e.Number}] = append(h.byCommand[subjectAt{subject, e.Number}], p)
			}
		}
	}
}

// fewRecords of one key are quicker to go through than to file.
const fewRecords = 8

// An Earlier is the record of a key.
type Earlier struct {
	Kind Kind
	// Number is that of the command that was undone, and At the place of the record.
	Number, At int64
	// IsForeign is set if it was made from another AOF, whose numbers differ.
	IsForeign bool
}

func (h *History) describe(p placed) Earlier {
	number, check := p.Command()
	return Earlier{p.Kind, number, p.at, h.unconfirmed[command{number, check}]}
}

// For returns the records which say that the effect of a command on a key has been undone. A negative number
// stands for a command before the AOF. A foreign record counts for every command before it: to apply nothing
// twice comes first.
func (h *History) For(key Subject, number int64) (found []Earlier) {
	if h == nil {
		return nil
	}
	records := h.bySubject[key]
	if len(records) > fewRecords && number >= 0 {
		records = slices.Concat(h.byCommand[subjectAt{key, number}], h.byCommand[subjectAt{key, foreign}])
	}
	for _, p := range records {
		if e := h.describe(p); e.At > number && (e.Number == number || e.IsForeign || number < 0) {
			found = append(found, e)
		}
	}
	return found
}

// HasAfter reports whether a key has any record after a command.
func (h *History) HasAfter(key Subject, number int64) bool {
	return h != nil && len(h.bySubject[key]) > 0 && h.bySubject[key][len(h.bySubject[key])-1].at > number
}

// After returns those records.
func (h *History) After(key Subject, number int64) (found []Earlier) {
	for _, p := range h.bySubject[key] {
		if p.at > number {
			found = append(found, h.describe(p))
		}
	}
	return found
}

// Names reports whether any record is for the command with a number.
func (h *History) Names(number int64) bool { return h.numbers[number] }

// IsUnfinished reports whether the last run that gave keys this kind was cut short.
func (h *History) IsUnfinished(kind Kind) bool { return h.unfinished[kind] }

// Reached returns the value that a counter had when the first undo after a command added to it.
func (h *History) Reached(counter Subject, number int64) int64 {
	for _, p := range h.bySubject[counter] {
		if p.at > number {
			return int64(p.Value)
		}
	}
	return 0
}
