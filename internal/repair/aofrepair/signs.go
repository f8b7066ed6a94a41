package aofrepair

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

const (
	// probeSize is the largest command for which repairs are tried.
	probeSize = 64 << 10
	// holeSize is the shortest run of one byte that counts as a hole: half a sector.
	holeSize = 256
	// A fault with noiseBytes bytes that are not text within noiseReach of it
	// lies in noise.
	noiseReach = 24
	noiseBytes = 4
)

// signs are what the bytes around a fault tell of its origin.
type signs struct {
	overwritten bool // by noise in the middle of a command, or by a hole of NULs
	filled      bool // by a long run of some other byte, which values hold too
	// repairs holds the ends of the known commands that a change of one byte
	// makes of the record.
	repairs map[int64]content
}

// examine looks at the fault in the record at start. Repairs change a count or
// length only if numbers is true.
func (c *cursor) examine(start int64, fault *resp.Fault, numbers bool) (signs, error) {
	var s signs
	from := max(start, fault.At-holeSize)
	around, err := resp.Bytes(c.file, from, 2*holeSize)
	if err != nil {
		return s, err
	}
	if at := int(fault.At - from); at < len(around) {
		long := runAt(around, at) >= holeSize
		noisy := isBinary(around[max(0, at-noiseReach):min(len(around), at+noiseReach)], noiseBytes)
		s.overwritten = long && around[at] == 0 || fault.At > start && noisy
		s.filled = long && fault.At > start
	}

	record, err := c.peekAt(start, probeSize)
	if err != nil {
		return s, err
	}
	s.repairs = map[int64]content{}
	try := func(at int64, replacements string) {
		if at -= start; at >= int64(len(record)) {
			return
		}
		original := record[at]
		for _, record[at] = range []byte(replacements) {
			scan := resp.New(bytes.NewReader(record))
			if scan.Next() == nil && len(scan.Args) > 0 && c.known(scan.Args) && startsRecord(record[len(scan.Raw):]) {
				s.repairs[start+scan.Offset()] = contentOf(scan.Args)
			}
		}
		record[at] = original
	}
	try(fault.At, "*$\r\n")
	if numbers {
		const digits = "0123456789"
		try(fault.At, digits)
		for _, line := range [...]int64{start, max(start, fault.Length)} {
			for at := line + 1; at < min(line+8, start+int64(len(record))) && isDigit(record[at-start]); at++ {
				try(at, digits)
			}
		}
	}
	return s, nil
}

// runAt returns the length of the run of equal bytes that b[at] is in.
func runAt(b []byte, at int) int {
	first, end := at, at
	for first > 0 && b[first-1] == b[at] {
		first--
	}
	for end < len(b) && b[end] == b[at] {
		end++
	}
	return end - first
}

// isBinary reports whether at least limit bytes of b are not text.
func isBinary(b []byte, limit int) bool {
	for _, r := range string(b) {
		if r == utf8.RuneError || r < ' ' && r != '\r' && r != '\n' && r != '\t' {
			limit--
		}
	}
	return limit <= 0
}

// commandTrace matches the start of a command, whatever has become of its line ends.
var commandTrace = regexp.MustCompile(`\*[0-9]+(\s|\\[rn])+\$[0-9]`)

// isJunkTail reports whether the gap after a fault ends the AOF and holds nothing that may be data,
// so that there is no choice to make. An AOF that is nothing but junk has not ended: it is lost.
func (w *walk) isJunkTail(ctx context.Context, fault *resp.Fault, g gap) (bool, error) {
	c, start := w.cursor, w.at.offset
	if g.end < w.part.end || g.unproven > 0 || w.hasLaterFiles() || w.index == 0 && w.at.commands == 0 && w.part.preamble.End == 0 ||
		errors.Is(fault, resp.ErrRDB) || errors.Is(fault, errLineEndsLost) {
		return false, nil
	}
	if typed, err := c.inlineCommand(start); typed.end > 0 || err != nil {
		return false, err
	}
	// The first bytes may be those of a command that a crash cut short.
	for from := start + 1; from < g.end && ctx.Err() == nil; from += probeSize {
		if b, err := resp.Bytes(c.file, from, probeSize+lookahead); err != nil || commandTrace.Match(b) {
			return false, err
		}
	}
	return true, ctx.Err()
}

// IsDamage reports whether an error from reading an AOF is of a kind that a repair is for.
func IsDamage(err error) bool {
	return fault.Has[*aof.FormatError](err) || fault.Has[*aof.TornError](err) || errors.Is(err, aof.ErrNoManifest)
}
