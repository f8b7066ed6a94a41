package report

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/rdb"
)

// What makes one key suspect. Times are seconds.
const (
	bigElements, bigMemory = 50_000, 4 << 20
	soon                   = 5 * minute
	longMarkerTTL          = hour
	longIdle               = 7 * day
	largestLock            = 256
)

// suspect files a key under each finding that it would support.
func (w *worker) suspect(key *seenKey, totals Totals) error {
	typ, ttl := key.Value.Type(), key.ttl
	if key.elements >= bigElements || totals.Memory >= bigMemory {
		w.big.add(key, totals)
	}
	expiresSoon := ttl >= 0 && ttl < soon
	if key.HasFreq {
		w.mostUsed.offer(useScore(key.Freq, expiresSoon), key)
	}
	if expiresSoon && w.hotWrites != nil {
		if writes := w.hotWrites[keyID{key.DB, string(key.Key)}]; writes > 0 {
			w.mostWritten.offer(writes, key)
		}
	}
	if !key.HasExpiry {
		if key.HasIdle && key.Idle >= longIdle {
			w.forgotten.add(key, totals)
		}
		if (typ == rdb.TypeString || typ == rdb.TypeHash) && key.Value.Size() <= largestLock && namesLock(key.Key) {
			w.locks.add(key, totals)
		}
	}
	if typ != rdb.TypeString || key.size.Length > longestMarker || ttl <= longMarkerTTL || key.size.Encoding == memory.Int {
		return nil
	}
	var err error
	if w.text, err = key.Value.AppendString(w.text[:0]); isMarker(w.text) {
		w.markers.add(key, totals)
	}
	return err
}

// useScore orders keys by LFU counter, and puts those that expire soon first among equals.
func useScore(counter uint8, expiresSoon bool) int64 {
	if expiresSoon {
		return int64(counter)<<1 | 1
	}
	return int64(counter) << 1
}

const longestMarker = int64(len("undefined"))

// isMarker reports whether text, which it turns to lower case, is a way to say "not found".
func isMarker(text []byte) bool {
	for i, b := range text {
		if isUpper(b) {
			text[i] = b | 0x20
		}
	}
	switch string(text) {
	case "", `""`, "null", `"null"`, "nil", "<nil>", "(nil)", "none", "undefined":
		return true
	}
	return false
}

var lockWords = [][]byte{[]byte("lock"), []byte("redlock"), []byte("mutex")}

// namesLock reports whether a lock word stands alone in the name, as in "job:lock" or "orderLock" but not "block".
func namesLock(name []byte) bool {
	for i, b := range name {
		if b |= 0x20; b != 'k' && b != 'x' {
			continue
		}
		end := i + 1
		if end < len(name) && name[end]|0x20 == 's' {
			end++
		}
		for _, word := range lockWords {
			start := i + 1 - len(word)
			if start >= 0 && name[start]|0x20 == word[0] && bytes.EqualFold(name[start:i+1], word) &&
				isWordBreak(name, start) && isWordBreak(name, end) {
				return true
			}
		}
	}
	return false
}

func isWordBreak(name []byte, at int) bool {
	if at == 0 || at == len(name) {
		return true
	}
	before, after := name[at-1], name[at]
	return !isLetter(before) || !isLetter(after) || !isUpper(before) && isUpper(after)
}

func isUpper(b byte) bool  { return b >= 'A' && b <= 'Z' }
func isLetter(b byte) bool { return isUpper(b &^ 0x20) }
