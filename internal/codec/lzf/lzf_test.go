package lzf

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// plainDecompress is the format, one byte at a time.
func plainDecompress(src []byte) (out []byte, ok bool) {
	ok = true
	next := func() int {
		if len(src) == 0 {
			ok = false
			return 0
		}
		b := src[0]
		src = src[1:]
		return int(b)
	}
	for len(src) > 0 {
		control := next()
		if control < 32 {
			for range control + 1 {
				out = append(out, byte(next()))
			}
			continue
		}
		n := control >> 5
		if n == 7 {
			n += next()
		}
		distance := (control&31)<<8 + next() + 1
		if distance > len(out) {
			return out, false
		}
		for range n + 2 {
			out = append(out, out[len(out)-distance])
		}
	}
	return out, ok
}

func compareWithPlain(t *testing.T, src []byte) {
	t.Helper()
	want, sound := plainDecompress(src)
	if sound && uint64(len(want)) > MaxPlainSize(uint64(len(src))) {
		t.Fatalf("%x unpacks to %d bytes, past MaxPlainSize", src, len(want))
	}
	for _, size := range []int{len(want), len(want) + 1, max(0, len(want)-1), len(want) / 2} {
		for _, spare := range []int{0, 1, 15, 16, Slack - 1, Slack, 100} {
			buf := bytes.Repeat([]byte{0xEE}, size+spare)
			err := Decompress(buf[:size], src)
			if (err == nil) != (sound && size == len(want)) {
				t.Fatalf("%x into %d+%d bytes: error %v; sound %t, plain size %d", src, size, spare, err, sound, len(want))
			}
			if err == nil && !bytes.Equal(buf[:size], want) {
				t.Fatalf("%x with %d to spare = %x, want %x", src, spare, buf[:size], want)
			}
			if beyond := buf[size+min(spare, Slack):]; len(bytes.Trim(beyond, "\xEE")) > 0 {
				t.Fatalf("%x wrote more than Slack bytes past the end", src)
			}
		}
	}
}

func TestEveryShortDistanceAndLength(t *testing.T) {
	const text = "0123456789abcdefghijklmnopqrstuvwxyzABCD"
	for distance := 1; distance <= len(text)+1; distance++ {
		for n := minMatch; n <= maxMatch; n += 1 + n/50*106 {
			src := appendMatch(appendLiterals(nil, []byte(text)), n, distance)
			compareWithPlain(t, src)
			compareWithPlain(t, appendLiterals(src, []byte(text[:distance-1])))
		}
	}
}

func record(rng *rand.Rand, size int) []byte {
	words := []string{"id", "name", "email", "created_at", "status", "active", "pending", "tags", "aaaaaaaaaaaa"}
	var b []byte
	for len(b) < size {
		b = fmt.Appendf(b, `{"%s":"%s","n":%d},`, words[rng.IntN(len(words))], words[rng.IntN(len(words))], rng.IntN(1e6))
	}
	return b[:size]
}

func TestDamagedInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	src, _ := new(Compressor).Append(nil, record(rng, 600), math.MaxInt)
	for i := range src {
		compareWithPlain(t, src[:i])
		flipped := bytes.Clone(src)
		flipped[i] ^= 1 << rng.IntN(8)
		compareWithPlain(t, flipped)
	}
}

func checkAppend(t *testing.T, used *Compressor, plain []byte) {
	t.Helper()
	packed, _ := new(Compressor).Append(nil, plain, math.MaxInt)
	if got, ok := plainDecompress(packed); !ok || !bytes.Equal(got, plain) {
		t.Fatalf("%q does not survive packing", plain)
	}
	if got, ok := used.Append([]byte("x"), plain, len(packed)); !ok || string(got) != "x"+string(packed) {
		t.Fatalf("a used Compressor packs %q differently", plain)
	}
	if got, ok := used.Append([]byte("x"), plain, len(packed)-1); ok || string(got) != "x" {
		t.Fatalf("packing %q passed its limit", plain)
	}
}

func TestAppend(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	used := &Compressor{consumed: math.MaxUint32 - 50_000} // its positions soon wrap
	for size := range 600 {
		checkAppend(t, used, record(rng, size))
		checkAppend(t, used, make([]byte, size))
	}
	noise := make([]byte, 3*maxDistance)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	checkAppend(t, used, noise)
	for gap := maxDistance - 20; gap < maxDistance; gap++ {
		checkAppend(t, used, bytes.Join([][]byte{noise[:10], noise[:10]}, make([]byte, gap)))
	}
}

func FuzzLZF(f *testing.F) {
	f.Add([]byte("\x01aa\xe0\x1b\x00\x01aa"))
	f.Add([]byte("\x00a\xe0\xff\x00\xe0\xff\x10\x20\x01"))
	f.Add([]byte("abcd0123456789ABCDEFGHIJKLMNOPQRabcdabcd0123456789+ABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&()*,-./:;<=>?@abcdefgh"))
	used := new(Compressor)
	f.Fuzz(func(t *testing.T, data []byte) {
		compareWithPlain(t, data)
		checkAppend(t, used, data)
	})
}

// Many different values, so that the branch predictor cannot learn them.
func benchmarkValues() (plain, packed [][]byte, total int64) {
	rng, c := rand.New(rand.NewPCG(5, 6)), new(Compressor)
	for range 2000 {
		value := record(rng, 100+rng.IntN(900))
		p, _ := c.Append(nil, value, math.MaxInt)
		plain, packed, total = append(plain, value), append(packed, p), total+int64(len(value))
	}
	return plain, packed, total
}

func BenchmarkDecompress(b *testing.B) {
	plain, packed, total := benchmarkValues()
	buf := make([]byte, 2000)
	b.SetBytes(total)
	for b.Loop() {
		for i, src := range packed {
			if err := Decompress(buf[:len(plain[i])], src); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	plain, _, total := benchmarkValues()
	c, buf := new(Compressor), make([]byte, 0, 2000)
	b.SetBytes(total)
	for b.Loop() {
		for _, src := range plain {
			c.Append(buf, src, len(src))
		}
	}
}

func TestAHugeStringIsJudgedByItsStart(t *testing.T) {
	noise := make([]byte, trialSize+trialSize/4)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
	if _, ok := new(Compressor).Append(nil, append(bytes.Clone(noise), make([]byte, trialSize)...), math.MaxInt); ok {
		t.Error("noise was packed")
	}
	var doubled []byte
	for piece := range slices.Chunk(noise, 64) {
		doubled = append(append(doubled, piece...), piece...)
	}
	packed, ok := new(Compressor).Append(nil, doubled, len(doubled))
	plain := make([]byte, len(doubled))
	if err := Decompress(plain, packed); !ok || err != nil || len(packed) <= trialSize || !bytes.Equal(plain, doubled) {
		t.Errorf("packed to %d bytes: %v, %v", len(packed), ok, err)
	}
}
