package checksum

import (
	"hash/crc64"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestUpdateAgreesWithTablesAndStandardLibrary(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	data := make([]byte, 2<<20+200)
	_, _ = rng.Read(data)
	var lengths []int
	for n := range 600 {
		lengths = append(lengths, n)
	}
	for _, past := range []int{-17, -16, -1, 0, 1, 16, 63, 64, 65, 1<<20 + 81} {
		lengths = append(lengths, 1<<20+past)
	}
	table := crc64.MakeTable(0x95AC9329AC4BC9B5)
	for _, n := range lengths {
		p, crc := data[n%17:][:n], rng.Uint64()
		want := ^crc64.Update(^crc, table, p)
		if got := Update(crc, p); got != want {
			t.Errorf("Update of %d bytes = %#x, want %#x", n, got, want)
		}
		if got := updateByTables(crc, p); got != want {
			t.Errorf("updateByTables of %d bytes = %#x, want %#x", n, got, want)
		}
	}
}

func TestSlot(t *testing.T) {
	// The answers of CLUSTER KEYSLOT on Redis 8.8.
	for key, want := range map[string]int{
		"":          0,
		"123456789": 12739,
		"foo":       12182,
		"{foo}bar":  12182,
		"a{foo}{b}": 12182,
		"{}foo":     9500,
		"a{}{foo}":  700,
		"{{foo}}":   13308,
		"{foo":      13308,
		"}foo{":     8453,
		"é{ü}":      9552,
	} {
		if got := Slot([]byte(key)); got != want {
			t.Errorf("Slot(%q) = %d, want %d", key, got, want)
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	for _, n := range []int{100, 4 << 10, 256 << 10} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			p := make([]byte, n)
			b.SetBytes(int64(n))
			for b.Loop() {
				Update(1, p)
			}
		})
	}
}
