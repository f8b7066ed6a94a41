package migrate

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASpoolGivesBackWhatWasWrittenAndFreesWhatWasRead(t *testing.T) {
	t.Parallel()
	const start = 1234
	want := make([]byte, 20_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	s := &spool{segmentSize: 1000, first: start, end: start}
	defer s.close()
	go func() {
		for piece := range slices.Chunk(want, 1700) {
			if _, err := s.Write(piece); err != nil {
				s.finish(err)
			}
		}
		s.finish(errFullSync)
	}()
	var got bytes.Buffer
	r := &spoolReader{ctx: t.Context(), spool: s, offset: start}
	for {
		_, err := io.CopyN(&got, r, 777)
		s.trim(r.offset)
		if errors.Is(err, errFullSync) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got.Bytes(), want) || len(s.segments) > 0 {
		t.Errorf("read %d bytes of %d, or other bytes, and %d segments are left", got.Len(), len(want), len(s.segments))
	}
}

func TestANameSetNeverHidesANewName(t *testing.T) {
	t.Parallel()
	s, random := nameSet{limit: 4096}, rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		if hash := random.Uint64(); !s.add(hash) || len(s.slots) > s.limit {
			t.Fatalf("%x is not new, or there are %d slots", hash, len(s.slots))
		}
	}
	small := nameSet{limit: 4096}
	for hash := range uint64(4000) {
		if isNew := small.add(hash%2000 + 1); isNew != (hash < 2000) {
			t.Fatalf("name %d is new: %v", hash, isNew)
		}
	}
}
