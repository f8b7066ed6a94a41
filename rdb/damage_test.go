package rdb_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/codec/loadability"
	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func storedRDBs(t testing.TB) (all [][]byte) {
	for _, kind := range testserver.Kinds {
		all = append(all, must(os.ReadFile(fixtures.RDB(kind).Path(t))))
	}
	return append(all, must(os.ReadFile(fixtures.Vectors.Path(t))))
}

func TestEveryCutAndFlipIsDamage(t *testing.T) {
	for _, snapshot := range storedRDBs(t) {
		for at := range snapshot {
			// Every byte near the two ends, and a sample of the rest.
			if at > 300 && at < len(snapshot)-20 && at%37 != 0 {
				continue
			}
			err := eachEntry(bytes.NewReader(snapshot[:at]), unchanged)
			if damage, ok := errors.AsType[*rdb.FormatError](err); !ok || !errors.Is(err, rdb.ErrTruncated) || damage.Offset != int64(at) {
				t.Fatalf("%s cut at %d: %v", snapshot[:9], at, err)
			}
			// Every bit of the header, and one bit of each later byte.
			for bit := range 8 {
				if at >= 9 && bit != at%8 {
					continue
				}
				snapshot[at] ^= 1 << bit
				err := eachEntry(bytes.NewReader(snapshot), unchanged)
				snapshot[at] ^= 1 << bit
				if _, ok := errors.AsType[*rdb.FormatError](err); !ok {
					t.Fatalf("%s with bit %d of byte %d flipped: %v", snapshot[:9], bit, at, err)
				}
			}
		}
	}
}

func TestSmallFilesCannotClaimHugeSizes(t *testing.T) {
	const huge = "\x81\x00\x00\x7f\xff\xff\xff\xff\xff"
	for name, records := range map[string]string{
		"string":        "\x00\x01k" + huge + "v",
		"key":           "\x00" + huge + "k",
		"list":          "\x01\x01k" + huge + "\x01v",
		"LZF output":    "\x00\x01k\xc3\x02" + huge + "\x00v",
		"LZF key":       "\x00\xc3\x02" + huge + "\x00k\x01v",
		"LZF input":     "\x00\x01k\xc3" + huge + "\x01\x00v",
		"database":      "\xfe" + huge + "\x00\x01k\x01v",
		"stream nodes":  "\x15\x01k" + huge,
		"array":         "\x1c\x01k" + huge + "\x00",
		"intset count":  "\x0b\x01k\x08\x08\x00\x00\x00\xff\xff\xff\x7f",
		"listpack size": "\x14\x01k\x07\xff\xff\xff\x7f\x00\x00\xff",
	} {
		snapshot := "REDIS0014" + records + "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
		err := eachEntry(bytes.NewReader([]byte(snapshot)), checkValue)
		if _, ok := errors.AsType[*rdb.FormatError](err); !ok {
			t.Errorf("%s: %v", name, err)
		}
		packedErr := eachEntry(bytes.NewReader([]byte(snapshot)), func(e *rdb.Entry) error { return cmp.Or(repack(e), checkValue(e)) })
		if fmt.Sprint(packedErr) != fmt.Sprint(err) {
			t.Errorf("%s: packing turns %v into %v", name, err, packedErr)
		}
	}
}

// exercise does with an entry all that a command might. Whatever Check passes must go through.
func exercise(t *testing.T, e *rdb.Entry) {
	_, lenErr := e.Value.Len()
	observeErr := new(loadability.Survey).Observe(e)
	sound := e.Value.Check() == nil
	if err := errors.Join(lenErr, observeErr); sound && err != nil {
		t.Errorf("a value passed its check, and then: %v", err)
	}
	for _, name := range []string{"redis-6.2", "redis-8.8", "valkey-9.1"} {
		target, adapted := must(rdb.ParseTarget(name)), *e
		keep, err := rdb.NewAdapter(rdb.AdaptOptions{Target: target, KeepModules: true}).Adapt(&adapted)
		if keep && err == nil {
			w := must(rdb.NewWriter(io.Discard, rdb.WriterOptions{Version: target.Version(), NoCompression: true}))
			err = errors.Join(adapted.Value.Check(), w.WriteEntry(&adapted))
		}
		if _, lacks := errors.AsType[*rdb.UnsupportedError](err); sound && err != nil && !lacks {
			t.Errorf("a value passed its check, and then for %s: %v", name, err)
		}
	}
}

// eachSeed yields each small entry of the stored RDBs.
func eachSeed(f *testing.F, add func(e *rdb.Entry, version rdb.Version)) {
	for _, snapshot := range storedRDBs(f) {
		version := must(rdb.NewReader(bytes.NewReader(snapshot))).Version()
		must(0, eachEntry(bytes.NewReader(snapshot), func(e *rdb.Entry) error {
			if e.Value.Size() < 400 && e.Kind != rdb.KindAux {
				add(e, version)
			}
			return nil
		}))
	}
}

func FuzzRDB(f *testing.F) {
	eachSeed(f, func(e *rdb.Entry, version rdb.Version) {
		var snapshot bytes.Buffer
		w := must(rdb.NewWriter(&snapshot, rdb.WriterOptions{Version: version, NoCompression: e.Value.Size() < 100}))
		must(0, errors.Join(w.WriteEntry(e), w.Close()))
		f.Add(snapshot.Bytes()[:snapshot.Len()-8])
	})
	f.Add([]byte("REDIS0022\x24")) // a record that only a newer version has
	f.Fuzz(func(t *testing.T, body []byte) {
		// A zero checksum is not verified, so changes reach the decoders.
		err := eachEntry(io.MultiReader(bytes.NewReader(body), bytes.NewReader(make([]byte, 8))), func(e *rdb.Entry) error {
			exercise(t, e)
			return nil
		})
		_, damaged := errors.AsType[*rdb.FormatError](err)
		_, newer := errors.AsType[*rdb.UnknownRecordError](err)
		if err != nil && !damaged && !newer {
			t.Errorf("damage gave %T: %v", err, err)
		}
	})
}

func FuzzDump(f *testing.F) {
	eachSeed(f, func(e *rdb.Entry, version rdb.Version) {
		if e.Kind == rdb.KindKey {
			payload := must(rdb.AppendDump(nil, e, version))
			f.Add(payload[:len(payload)-8])
		}
	})
	f.Add([]byte("\x12\x00\x0b\x00")) // an empty list, which RESTORE refuses
	f.Fuzz(func(t *testing.T, body []byte) {
		payload := binary.LittleEndian.AppendUint64(bytes.Clone(body), checksum.Update(0, body))
		if e, _, err := rdb.ParseDump(payload); err == nil {
			exercise(t, &e)
		}
		_, _ = rdb.ParseFunctionDump(payload) // it must only return
	})
}
