package murmur

import "testing"

func TestHashesOfRedisBloom(t *testing.T) {
	a := []byte("a")
	if got := Sum64(a, 0); got != 0x071717D2D36B6B11 {
		t.Errorf("Sum64 = %#x", got)
	}
	for seed, want := range map[uint32]uint32{0: 0x92685F5E, 1919: 0xF23CF517} {
		if got := Sum32(a, seed); got != want {
			t.Errorf("Sum32 with seed %d = %#x, want %#x", seed, got, want)
		}
	}
}
