package aofrepair

import (
	"context"
	"errors"
	"regexp"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// commandTrace matches the start of a command, whatever has become of its line ends.
var commandTrace = regexp.MustCompile(`\*[0-9]+(\s|\\[rn])+\$[0-9]`)

// isJunkTail reports whether the gap after a fault ends the AOF and holds nothing that may be data,
// so that there is no choice to make. An AOF that is nothing but junk has not ended: it is lost.
func (w *walk) isJunkTail(ctx context.Context, fault *resp.Fault, g gap) (bool, error) {
	c, start := w.cursor, w.at.offset
	if g.end < w.part.end || g.unproven > 0 || w.hasLaterFiles() || w.index == 0 && w.at.commands == 0 && w.part.snapshot.End == 0 ||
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
