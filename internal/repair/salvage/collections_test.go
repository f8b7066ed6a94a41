package salvage_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func prose(random *rand.Rand, n int) []byte {
	words := strings.SplitAfter("GET /index.html 200 the quick\nbrown fox, 2027-01-01 12:00:03 INFO jumps over\n", " ")
	var text []byte
	for len(text) < n {
		text = append(text, words[random.IntN(len(words))]...)
	}
	return text[:n]
}

// A wrong length inside a collection makes it end too soon, or take in the records after it.
func TestNoiseInsideALargeCollectionCostsOnlyThatKey(t *testing.T) {
	around := write(t, testserver.Redis88, slices.Concat(smallKeys(200), plainKeys("key:", 400), [][]string{{"SELECT", "1"}}, plainKeys("key:", 3000)))
	random := rand.New(rand.NewPCG(7, 7))
	for _, c := range []struct {
		what     string
		encoding rdb.Encoding
		elements int
		element  func(i int) []string
	}{
		{"set", rdb.EncodingSet, 3000, func(i int) []string { return []string{"member:" + strconv.Itoa(i)} }},
		{"set of long members", rdb.EncodingSet, 600, func(int) []string { return []string{fmt.Sprintf("%x", noise(random, 20+random.IntN(30)))} }},
		{"binary set", rdb.EncodingSet, 2000, func(int) []string { return []string{string(noise(random, 16))} }},
		{"set of large members", rdb.EncodingSet, 100, func(int) []string { return []string{string(noise(random, 100+random.IntN(600)))} }},
		{"hash of large values", rdb.EncodingHash, 100, func(i int) []string {
			return []string{"f" + strconv.Itoa(i), string(noise(random, 100+random.IntN(600)))}
		}},
		{"hash", rdb.EncodingHash, 2000, func(i int) []string {
			return []string{"user:" + strconv.Itoa(i), []string{"0", "", "name", "70000"}[i%4]}
		}},
		{"sorted set", rdb.EncodingSortedSet, 2000, func(i int) []string { return []string{"member:" + strconv.Itoa(i)} }},
	} {
		t.Run(c.what, func(t *testing.T) {
			// A server would put the elements in another order on each run.
			collection := bytes.NewBuffer(append(append([]byte{byte(c.encoding)}, "\x05large"...), 0x40|byte(c.elements>>8), byte(c.elements)))
			for i := range c.elements {
				for _, text := range c.element(i) {
					stored := rdb.StringValue([]byte(text))
					_, _ = stored.WriteTo(collection)
				}
				if c.encoding == rdb.EncodingSortedSet {
					collection.Write(binary.LittleEndian.AppendUint64(nil, math.Float64bits(float64(i%3)/3)))
				}
			}
			for _, nth := range []int{0, 300, 598} {
				s := around.with(t, collection.Bytes(), nth)
				large, element := s.records[name{0, "large"}], collection.Len()/c.elements
				for range trials(6) {
					at := large.end - hole - random.IntN(collection.Len()-hole-20)
					if nth < 598 && random.IntN(3) > 0 {
						// With few elements left, the count runs out before a length is impossible.
						at = large.end - 3*element - random.IntN(5*element)
					}
					fill := []func(*rand.Rand, int) []byte{noise, prose, prose}[random.IntN(3)](random, hole)
					result, wrong, lost := s.judge(t, overwrite(s.data, at, fill), at, at+hole)
					// The key at the far edge of the damage may look like part of it.
					if len(wrong) > 0 || len(lost) > 1 || int(result.Keys+result.Missing) != len(s.records) || result.Damage[0].Start != int64(large.start) {
						t.Errorf("damage at %d is reported as %v, with %d missing; wrong %q, lost %d", at, result.Damage, result.Missing, wrong[:min(3, len(wrong))], len(lost))
					}
				}
			}
		})
	}
}

// with returns s, whose database 0 has from 64 to 16,000 keys, with one more record before the nth of those.
// The keys are put in order, since the server's differs from run to run.
func (s snapshot) with(t *testing.T, extra []byte, nth int) snapshot {
	var databases [2][][]byte
	for n, rec := range s.records {
		databases[n.db] = append(databases[n.db], s.data[rec.start:rec.end])
	}
	data := []byte("REDIS0014")
	for db, records := range databases {
		slices.SortFunc(records, bytes.Compare)
		rand.New(rand.NewPCG(0, 0)).Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		if db == 0 {
			records = slices.Insert(records, min(nth, len(records)), extra)
		}
		data = append(data, 0xfe, byte(db), 0xfb, 0x40|byte(len(records)>>8), byte(len(records)), 0)
		data = append(data, bytes.Join(records, nil)...)
	}
	return parse(t, sealed(data))
}

func sealed(records []byte) []byte {
	records = append(records, 0xff)
	return binary.LittleEndian.AppendUint64(records, checksum.Update(0, records))
}
