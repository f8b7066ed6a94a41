package keyspace

import (
	"bytes"
	"testing"
)

func TestFlatValuesKeepTheirFormAndClonesOutlastTheScratch(t *testing.T) {
	for f := formEncoded; f <= formLargeZset; f++ {
		var d scratch
		want := []byte("the bytes of a value")
		twin := d.lend(f, want, expiry{}).value.clone()
		d.clear()
		d.lend(f, make([]byte, len(want)), expiry{})
		if got, data := flatten(twin); got != f || !bytes.Equal(*data, want) {
			t.Errorf("form %d comes back as %d, with %q", f, got, *data)
		}
	}
}
