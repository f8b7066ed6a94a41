package migrate

import (
	"bytes"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
)

// streamOptions are those of XADD and XTRIM.
type streamOptions struct {
	// trim lacks the default KEEPREF, and LIMIT: a server sends an exact threshold, and only its replicas ignore a limit beside one.
	trim [][]byte
	// isApproximate is set for a threshold that the server has not made exact, as in an XADD that added nothing.
	isApproximate bool
	// producer is set for IDMPAUTO, and message too for IDMP.
	producer, message []byte
	// entry is the ID and the fields.
	entry [][]byte
}

func parseStreamOptions(args [][]byte) (o streamOptions) {
	for size := 0; len(args) > 0; args = args[size:] {
		switch option, isThreshold := args[0], command.IsAny(args[0], "MAXLEN", "MINID") && len(args) > 1; {
		case command.IsAny(option, "KEEPREF", "NOMKSTREAM"):
			size = 1
		case command.IsAny(option, "DELREF", "ACKED"):
			size, o.trim = 1, append(o.trim, option)
		case command.IsAny(option, "LIMIT") && len(args) > 1:
			size = 2
		case isThreshold && command.IsAny(args[1], "~"):
			size, o.isApproximate = min(3, len(args)), true
		case isThreshold && command.IsAny(args[1], "=") && len(args) > 2:
			size, o.trim = 3, append([][]byte{option, args[2]}, o.trim...)
		case isThreshold:
			size, o.trim = 2, append([][]byte{option, args[1]}, o.trim...)
		case command.IsAny(option, "IDMP") && len(args) > 2:
			size, o.producer, o.message = 3, args[1], args[2]
		case command.IsAny(option, "IDMPAUTO") && len(args) > 1:
			size, o.producer = 2, args[1]
		default:
			size, o.entry = len(args), args
		}
	}
	if len(o.trim) < 2 { // with no threshold, a mode means nothing
		o.trim = nil
	}
	return o
}

func (f *fitter) trim(args [][]byte) error {
	o := parseStreamOptions(args[2:])
	if o.isApproximate {
		return errUnknownForm
	} else if f.mistakesID(o.trim) {
		return f.trimByLength(args[1], o.trim[1])
	}
	return f.emit(slices.Concat(args[:2], o.trim, o.entry)...)
}

// mistakesID reports whether the target may remove other entries than the source has in this trim.
func (f *fitter) mistakesID(trim [][]byte) bool {
	return len(trim) == 2 && command.IsAny(trim[0], "MINID") && f.from.Has(release.ExactTrimByID) && !f.to.Has(release.ExactTrimByID)
}

// trimScript is XTRIM MINID, for an ID with both of its numbers. A range includes its end, and that entry stays.
const trimScript = "local at = redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1]) local keep, from = redis.call('XLEN', KEYS[1]) + #at, '-' " +
	"while true do local page = redis.call('XRANGE', KEYS[1], from, ARGV[1], 'COUNT', 100) keep = keep - #page " +
	"if #page < 100 or at[1] and page[100][1] == at[1][1] then break end from = '(' .. page[100][1] end " +
	"redis.call('XTRIM', KEYS[1], 'MAXLEN', keep)"

func (f *fitter) trimByLength(key, minID []byte) error {
	if !bytes.Contains(minID, word("-")) {
		minID = slices.Concat(minID, word("-0"))
	}
	return f.emit(word("EVAL"), word(trimScript), number(1), key, minID)
}

// add records a producer's message apart, since only a replica takes that together with an ID.
func (f *fitter) add(args [][]byte) (err error) {
	o := parseStreamOptions(args[2:])
	switch {
	case o.producer != nil && len(o.entry) > 0 && command.IsAny(o.entry[0], "*"): // a duplicate
		return nil
	case len(o.entry) < 3 || o.isApproximate || bytes.HasSuffix(o.entry[0], word("*")):
		return errUnknownForm
	case o.producer == nil && f.mistakesID(o.trim):
		if err := f.emit(slices.Concat(args[:2], o.entry)...); err != nil {
			return err
		}
		return f.trimByLength(args[1], o.trim[1])
	case o.producer == nil:
		return f.emit(slices.Concat(args[:2], o.trim, o.entry)...)
	case o.message == nil:
		o.message = command.ContentID(o.entry[1:])
	}
	if err = f.emit(slices.Concat(args[:2], o.entry)...); err == nil {
		err = f.emit(word("XIDMPRECORD"), args[1], o.producer, o.message, o.entry[0])
	}
	if err == nil && o.trim != nil {
		err = f.emit(append([][]byte{word("XTRIM"), args[1]}, o.trim...)...)
	}
	return err
}

// withoutCounters leaves out the bookkeeping that an older server has no place for.
func withoutCounters(f *fitter, args [][]byte) error {
	if f.to.Has(release.StreamCounters) {
		return f.emit(args...)
	}
	first := 5
	if command.IsAny(args[0], "XSETID") {
		first = 3
	}
	fitted := slices.Clone(args[:first])
	if slices.ContainsFunc(args[first:], func(arg []byte) bool { return command.IsAny(arg, "MKSTREAM") }) {
		fitted = append(fitted, word("MKSTREAM"))
	}
	return f.emit(fitted...)
}

// keptRefs returns the IDs of an XDELEX or XACKDEL that the target lacks, if it leaves the groups' references alone.
func (f *fitter) keptRefs(options [][]byte) [][]byte {
	ids, options, err := cutList(options, "IDS", 1)
	if err != nil || f.to.Has(release.Since(release.Redis82)) || slices.ContainsFunc(options, func(arg []byte) bool { return !command.IsAny(arg, "KEEPREF") }) {
		return nil
	}
	return ids
}

func (f *fitter) deleteEntries(args [][]byte) error {
	if ids := f.keptRefs(args[2:]); ids != nil {
		args = append([][]byte{word("XDEL"), args[1]}, ids...)
	}
	return f.emit(args...)
}

// A second XACK changes nothing, but makes the number of writes that of [scriptWrites].
const ackAndDeleteScript = "for i = 2, #ARGV do if redis.call('XACK', KEYS[1], ARGV[1], ARGV[i]) == 1 then redis.call('XDEL', KEYS[1], ARGV[i]) " +
	"else redis.call('XACK', KEYS[1], ARGV[1], ARGV[i]) end end"

func (f *fitter) ackAndDelete(args [][]byte) error {
	if ids := f.keptRefs(args[3:]); ids != nil {
		args = append([][]byte{word("EVAL"), word(ackAndDeleteScript), number(1), args[1], args[2]}, ids...)
	}
	return f.emit(args...)
}
