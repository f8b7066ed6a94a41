package rdb_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestLongStringsAreTheServers(t *testing.T) {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 1)); text.Len() < 9<<20; {
		fmt.Fprintf(&text, "%x%s", random.Uint64(), strings.Repeat("ab", random.IntN(20)*random.IntN(2)))
	}
	for _, compression := range []string{"yes", "no"} {
		server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"rdbcompression " + compression}})
		server.Do("SET", "long", text.String())
		saved, found := must(os.ReadFile(server.Save())), false
		must(0, eachEntry(bytes.NewReader(saved), func(e *rdb.Entry) error {
			if e.Kind != rdb.KindKey {
				return nil
			}
			var streamed strings.Builder
			held, err := e.Value.AppendString(nil)
			err = errors.Join(err, e.Value.WriteText(&streamed), e.Value.Check())
			found = string(held) == text.String() && streamed.String() == text.String()
			return err
		}))
		if !found {
			t.Errorf("rdbcompression %s: the text differs", compression)
		}
	}
}

func longLength(n int) string { return string(binary.BigEndian.AppendUint32([]byte{0x80}, uint32(n))) }

// repeatedLZF is a stored string of one letter and so many of the longest matches, whose size is off by excess.
func repeatedLZF(matches, excess int) string {
	return "\xc3" + longLength(2+3*matches) + longLength(1+264*matches+excess) + "\x00a" + strings.Repeat("\xe0\xff\x00", matches)
}

func TestAStringOverTheLimitIsRefusedAndAFalseSizeIsDamage(t *testing.T) {
	over := must(rdb.NewValue(rdb.EncodingString, []byte(repeatedLZF(rdb.MaxString/264+1, 0))))
	_, err := over.AppendString(nil)
	if _, refused := errors.AsType[*rdb.UnsupportedError](err); !refused || !strings.Contains(err.Error(), "513 MiB") {
		t.Errorf("got %v", err)
	}
	for _, excess := range []int{-1, 1, 1500e6} {
		v := must(rdb.NewValue(rdb.EncodingString, []byte(repeatedLZF(20_000, excess))))
		_, err := v.AppendString(nil)
		for _, err := range []error{err, v.Check(), v.WriteText(io.Discard)} {
			if _, damage := errors.AsType[*rdb.FormatError](err); !damage {
				t.Errorf("a size that is off by %d: %v", excess, err)
			}
		}
	}
}

func TestAKeyNameOverTheLimitIsRefused(t *testing.T) {
	for _, name := range []string{repeatedLZF(rdb.MaxKey/264+1, 0), longLength(rdb.MaxKey+1) + strings.Repeat("a", rdb.MaxKey+1)} {
		body := []byte("REDIS0011\x00" + name + "\x01v\xff")
		for _, crc := range []uint64{checksum.Update(0, body), 0, 1} {
			err := eachEntry(bytes.NewReader(binary.LittleEndian.AppendUint64(body, crc)), unchanged)
			_, damage := errors.AsType[*rdb.FormatError](err)
			if damage != (crc == 1) || !damage && !strings.Contains(fmt.Sprint(err), "limit of 16 MiB") {
				t.Errorf("checksum %x: %v", crc, err)
			}
		}
	}
	w := must(rdb.NewWriter(io.Discard, rdb.WriterOptions{}))
	if w.WriteEntry(&rdb.Entry{Key: make([]byte, rdb.MaxKey+1), Value: rdb.StringValue(nil)}) == nil {
		t.Error("a key was written that cannot be read")
	}
}
