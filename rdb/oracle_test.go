package rdb_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/rdbtool/rdbtool/rdb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eachEntry reads a whole RDB.
func eachEntry(in io.Reader, visit func(*rdb.Entry) error) error {
	r, err := rdb.NewReader(in)
	for err == nil {
		var e *rdb.Entry
		if e, err = r.Next(); err == nil {
			err = visit(e)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func checkValue(e *rdb.Entry) error { return e.Value.Check() }

// rebuild decodes a value and makes it again with b.
func rebuild(b *rdb.Builder, v *rdb.Value, target rdb.Target) (rdb.Value, error) {
	b.Begin(v.Type(), target)
	switch v.Type() {
	case rdb.TypeStream:
		return b.StreamValue(must(v.Stream(func(e *rdb.StreamEntry) error {
			b.AddStreamEntry(e)
			return nil
		})))
	case rdb.TypeArray:
		if last, ok, _ := v.ArrayCursor(); ok {
			b.SetArrayCursor(last)
		}
	}
	if err := v.Elements(func(el *rdb.Element) error {
		b.Add(el)
		return nil
	}); err != nil {
		return rdb.Value{}, err
	}
	return b.Value()
}

// copyRDB writes the entries of an RDB to a new file, after change has seen each.
func copyRDB(t *testing.T, snapshot []byte, options rdb.WriterOptions, change func(*rdb.Entry) error) string {
	t.Helper()
	options.Version = must(rdb.NewReader(bytes.NewReader(snapshot))).Version()
	var out bytes.Buffer
	w := must(rdb.NewWriter(&out, options))
	// Hiding Seek sends large values through temporary files.
	err := eachEntry(struct{ io.Reader }{bytes.NewReader(snapshot)}, func(e *rdb.Entry) error {
		return errors.Join(change(e), w.WriteEntry(e))
	})
	path := filepath.Join(t.TempDir(), "copy.rdb")
	if err := errors.Join(err, w.Close(), os.WriteFile(path, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func unchanged(*rdb.Entry) error { return nil }
