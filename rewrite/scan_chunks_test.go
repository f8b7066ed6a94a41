package rewrite

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
)

// chunkTraffic has all that a chunk may start in or depend on. Rare commands come about once in so many.
func chunkTraffic(seed uint64, rarity int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	encode := func(lines ...string) (text string) {
		for _, line := range lines {
			text += string(aof.AppendCommand(nil, strings.Split(line, " ")...))
		}
		return text
	}
	usual := []string{
		encode("SET a 1"), encode("hset h f v"), encode("MULTI", "INCR n", "PEXPIREAT n 5", "EXEC"), encode("JSON.SET j . 1"), encode("OTHER.CMD k"),
		encode("SET nested " + encode("DEL a", "FLUSHALL", "MULTI", "SELECT 9")),
	}
	rare := []string{
		encode("SELECT 3"), encode("SELECT 0"), encode("FLUSHDB"), encode("SWAPDB 1 4"), encode("MOVE a 7"), encode("NOSUCH"), encode("SET a"),
		encode("SET a 1 PXAT 5"), encode("HPEXPIREAT h 5 FIELDS 1 f"), encode("EXEC"), "#TS:1700000000\r\n", "#TS:1700000009\r\n", "#TS:0\r\n", "#note\r\n",
		encode("MULTI") + strings.Repeat(encode("SELECT 2", "DEL a"), 400) + encode("EXEC"),
	}
	var text strings.Builder
	for range 400 {
		text.WriteString(usual[random.IntN(len(usual))])
		if random.IntN(rarity) == 0 {
			text.WriteString(rare[random.IntN(len(rare))])
		}
	}
	return text.String()
}

func FuzzScanChunks(f *testing.F) {
	for seed := range uint64(12) {
		first, second := chunkTraffic(seed, 5+int(seed)*10), chunkTraffic(seed+100, 30)
		size := uint16(60 + 100*seed)
		f.Add(first, "", size)
		f.Add(first, second, size)
		f.Add(first, second[:len(second)-int(seed)*5], size)
		f.Add(first[:len(first)-3], second, size)
		f.Add(first, second[:4000+seed]+"\x00"+second[4000+seed:], size)
	}
	f.Fuzz(func(t *testing.T, first, second string, size uint16) {
		log, err := aof.NewLog("first", strings.NewReader(first), int64(len(first)))
		if err != nil {
			t.Skip(err)
		}
		if second != "" {
			log.Parts = append(log.Parts, aof.Part{Path: "second", Data: strings.NewReader(second), Size: int64(len(second)), First: int64(size%2) * 5000})
			log.ManifestPath = "manifest"
		}
		w, err := newWalker(t.Context(), log, &Options{})
		if err != nil {
			t.Skip(err)
		}
		want, wantErr := w.scan(t.Context(), nil)
		got, gotErr := w.scanChunks(t.Context(), max(int64(size), 16))
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Errorf("in chunks: %+v, %v\nin one pass: %+v, %v", got, gotErr, want, wantErr)
		}
	})
}
