package hll

import (
	"errors"
	"slices"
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
