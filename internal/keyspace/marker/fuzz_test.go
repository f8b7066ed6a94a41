package marker

import "testing"

// FuzzHistory reads the value of a marker key, which anyone can write.
func FuzzHistory(f *testing.F) {
	key := OfKey(0, []byte("k"))
	f.Add(Record{Kind: Finished, Subject: Subject(OwnName)}.Append(Done(OwnName, key, 3, 0).Append(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var h History
		h.Add(data, 9)
		h.Add(data, AfterAOF)
		h.Confirm(3, [][]byte{[]byte("FLUSHALL")})
		h.Settle()
		size := 0
		for r := range Records(data) {
			size += len(r.Append(nil))
			h.For(r.Subject, 3)
			h.After(r.Subject, 3)
			h.Reached(r.Subject, 3)
		}
		if size > len(data) {
			t.Errorf("%d bytes hold records of %d", len(data), size)
		}
	})
}
