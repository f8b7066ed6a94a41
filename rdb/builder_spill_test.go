package rdb

import (
	"bytes"
	"path/filepath"
	"testing"
)

func TestBuilderNeedsATemporaryFileOnlyForAHugeValue(t *testing.T) {
	element := bytes.Repeat([]byte("x"), 1<<20)
	var b Builder
	build := func(mebibytes int) (whole int, err error) {
		b.Begin(TypeList, Target{})
		for range mebibytes {
			b.Add(&Element{Data: element})
		}
		v, err := b.Value()
		if err != nil {
			return 0, err
		}
		err = v.Elements(func(el *Element) error {
			if bytes.Equal(el.Data, element) {
				whole++
			}
			return nil
		})
		return whole, err
	}
	for _, folder := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		t.Setenv("TMPDIR", folder)
		if whole, err := build(7); whole != 7 || err != nil {
			t.Errorf("with %s: %d of 7 elements, error %v", folder, whole, err)
		}
	}
	if _, err := build(17); err == nil {
		t.Error("a value of 17 MiB was built with no temporary file")
	}
}
