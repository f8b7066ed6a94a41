package keyspace

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestEachSizeHasTheSmallestClassThatHoldsIt(t *testing.T) {
	for bytes := blockHead; bytes > 0 && int64(bytes) < 1<<36; bytes += 1 + bytes/1000 {
		class := classFor(bytes)
		if size := class.size(); size < bytes || (class-1).size() >= bytes || size%(1<<unitBits) != 0 || size > bytes+bytes/8+15 {
			t.Fatalf("%d bytes get class %d of %d", bytes, class, size)
		}
	}
}

// collidingNames returns two names with one hash.
func collidingNames() []string {
	seen := map[uint32]string{}
	for i := 0; ; i++ {
		name := "twin" + strconv.Itoa(i)
		hash := hashKey([]byte(name))
		if other, found := seen[hash]; found {
			return []string{other, name}
		}
		seen[hash] = name
	}
}

type modelKey struct {
	created int
	value   string
	expiry  expiry
}

func (m modelKey) matches(r *record) bool {
	return r != nil && string(r.value.(*str).data) == m.value && r.expiry == m.expiry
}

func requireKeys(t *testing.T, step int, table *keyTable, model map[string]modelKey) {
	t.Helper()
	want := slices.SortedFunc(maps.Keys(model), func(a, b string) int { return model[a].created - model[b].created })
	var got []string
	for name, r := range table.inOrder() {
		got = append(got, string(name))
		if !model[string(name)].matches(r) {
			t.Fatalf("step %d: %.20q has another value", step, name)
		}
	}
	if !slices.Equal(got, want) || table.len() != len(want) {
		t.Fatalf("step %d: %d keys, counted as %d, are not the %d wanted in their order", step, len(got), table.len(), len(want))
	}
}

func TestKeyTableAgreesWithAMapAndKeepsOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	odd := append(collidingNames(), "", strings.Repeat("long", 20_000))
	var d scratch
	table, model := keyTable{scratch: &d}, map[string]modelKey{}
	// taken has records that have left the table, and so must never change.
	taken := map[*record]modelKey{}
	for step := range 120_000 {
		name := strconv.Itoa(random.IntN([]int{6, 2000}[step/30_000%2]))
		if random.IntN(20) == 0 {
			name = odd[random.IntN(len(odd))]
		}
		key, text := []byte(name), bytes.Repeat([]byte{byte(step)}, random.IntN([]int{30, 300, flatBytes + 99}[step/5000%3]))
		want, present := model[name]
		if !present {
			want.created = 100 * step
		}
		if table.has(key) != present {
			t.Fatalf("step %d: %.20q should be there: %v", step, name, present)
		}
		switch roll, shrinking := random.IntN(100), step/15_000%2 == 1 && step%15_000 > 10_000; {
		case roll < 2 && present:
			taken[table.take(key)] = want
			delete(model, name)
		case roll < 10 || shrinking && roll < 90:
			if table.remove(key) != present {
				t.Fatalf("step %d: removing %.20q should report %v", step, name, present)
			}
			delete(model, name)
		case roll < 12 && present:
			r := table.pin(key)
			if !want.matches(r) {
				t.Fatalf("step %d: %.20q has another value", step, name)
			}
			d.clear()
			if table.find(key) != r {
				t.Fatalf("step %d: %.20q has lost its pinned record", step, name)
			}
		case roll < 50 && len(text) <= flatBytes && table.overwrite(key, formString, text, expiryAt(int64(step), true)):
			model[name] = modelKey{want.created, string(text), expiryAt(int64(step), true)}
		default:
			place, added := table.place(key)
			if added {
				*place = d.lend(formString, nil, expiry{})
			}
			if added == present || !want.matches(*place) {
				t.Fatalf("step %d: %.20q has another value", step, name)
			}
			s := (*place).value.(*str)
			if roll < 80 {
				s.assign(text)
			} else {
				s.data = append(s.data, text...)
			}
			model[name] = modelKey{want.created, string(s.data), want.expiry}
		}
		if step%2500 == 0 {
			// Other keys join from a table of their own, with open ones and vacant blocks among them.
			other := keyTable{scratch: &d}
			for i := range 30 {
				name, r := fmt.Sprint("joined", step+i), &record{value: &str{make([]byte, 100*i)}}
				place, _ := other.place([]byte(name))
				*place, model[name] = r, modelKey{100*step + 1 + i, string(make([]byte, 100*i)), expiry{}}
			}
			d.clear()
			table.adopt(&other)
		}
		if step%2500 == 0 {
			requireKeys(t, step, &table, model)
		}
		if random.IntN(3) == 0 {
			d.clear()
		}
	}
	for r, want := range taken {
		if !want.matches(r) {
			t.Fatalf("the record of step %d has changed since it was taken", want.created/100)
		}
	}
}

// Each size leaves blocks that no later one fits.
func TestKeysThatGrowInStepDoNotPileUpBlocks(t *testing.T) {
	const keys = 500
	var d scratch
	table := keyTable{scratch: &d}
	requireAbout := func(size int) {
		t.Helper()
		held := 0
		for _, chunk := range table.blocks.chunks {
			held += cap(chunk)
		}
		if held > 3*keys*(size+2*blockHead) {
			t.Fatalf("%d values of %d bytes take %d", keys, size, held)
		}
	}
	setAll := func(size int) {
		for i := range keys {
			table.overwrite([]byte(strconv.Itoa(i)), formString, make([]byte, size), expiry{})
			d.clear()
		}
		requireAbout(size)
	}
	for size := 50; size <= flatBytes; size += 50 {
		setAll(size)
	}
	setAll(50)
}
