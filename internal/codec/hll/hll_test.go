package hll

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

const emptyHeader = "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80"

func TestBytesOfASmallSketch(t *testing.T) {
	s := New()
	if want := emptyHeader + "\x7f\xff"; string(s) != want {
		t.Errorf("a new sketch is %q, want %q", s, want)
	}
	if _, err := s.Add([]byte("a")); err != nil {
		t.Fatal(err)
	}
	if want := emptyHeader + "\x71\xa6\x84\x4e\x57"; string(s) != want {
		t.Errorf("after adding a it is %q, want %q", s, want)
	}
}

func TestRunsMustCoverTheRegistersExactly(t *testing.T) {
	for _, body := range []string{"", "\x7f", "\x7f\xfe", "\x7f\xff\x80", "\x7f\xff\x7f\xff"} {
		if _, err := Sketch(emptyHeader + body).Count(); !errors.Is(err, ErrInvalid) {
			t.Errorf("counting %q: got %v, want ErrInvalid", body, err)
		}
	}
}

func FuzzSketch(f *testing.F) {
	f.Add([]byte(New()), []byte("a"))
	f.Add([]byte(emptyHeader+"\x71\xa6\x84\x4e"), []byte("element"))
	f.Fuzz(func(t *testing.T, value, element []byte) {
		s, err := Open(slices.Clone(value))
		if err != nil {
			return
		}
		_, damage := CountUnion([]Sketch{s})
		if _, err := s.Add(element); damage != nil {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if err := s.MakeDense(); err != nil {
			t.Fatal(err)
		}
		if changed, err := s.Add(element); changed || err != nil {
			t.Fatalf("adding the element again: changed %v, error %v", changed, err)
		}
	})
}

// Replay's tests compare counts and bytes with servers.
func TestTallyAgreesWithTheHistogram(t *testing.T) {
	s := New()
	check := func(what string) {
		t.Helper()
		got, err := s.count()
		want, wantErr := CountUnion([]Sketch{s})
		if got != want || err != nil || wantErr != nil {
			t.Fatalf("%s: the count is %d (%v), want %d (%v)", what, got, err, want, wantErr)
		}
	}
	for i := range 100_000 {
		if i&(i-1) == 0 || i%997 == 0 {
			check(strconv.Itoa(i) + " elements")
		}
		if _, err := s.Add([]byte(strconv.Itoa(i))); err != nil {
			t.Fatal(err)
		}
	}
	for value := range uint8(52) {
		for i := range registers {
			s.setDense(i, value-uint8(i%2)*min(value, 3))
		}
		check("registers of " + strconv.Itoa(int(value)))
	}
}

func TestApproachStopsAtTheStartOfARun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		s := Sketch(emptyHeader)
		for range random.IntN(60) {
			s = append(s, byte(random.IntN(256))&[]byte{0xff, 0x43, 0xc1}[random.IntN(3)])
		}
		for i := 0; len(s)%10 == 0 && i < 200; i++ {
			s = append(s, 0x80, 3, 0x87, 0, 0x91, 9, 0x80, 1, 0xc2, byte(random.IntN(70)))
		}
		index := random.IntN(registers)
		gotPrevious, gotOffset, gotFirst := s.approach(index)
		previous, offset, first := headerSize, headerSize, 0
		for r := s.runAt(offset); offset < gotOffset; r = s.runAt(offset) {
			previous, offset, first = offset, offset+r.size, first+r.length
		}
		if gotPrevious != previous || gotOffset != offset || gotFirst != first || first > index {
			t.Fatalf("register %d of %x: got %d, %d, %d, want %d, %d, %d", index, s, gotPrevious, gotOffset, gotFirst, previous, offset, first)
		}
	}
}

// BenchmarkSparseSketch fills a sketch until it is dense.
func BenchmarkSparseSketch(b *testing.B) {
	var element []byte
	for n := int64(0); b.Loop(); {
		for s := New(); !s.isDense(); n++ {
			element = strconv.AppendInt(element[:0], n, 10)
			if _, err := s.Add(element); err != nil {
				b.Fatal(err)
			}
		}
	}
}
