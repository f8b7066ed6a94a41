package migrate

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// Where keys of the target may be in the way, or two keys of the source may get one name, a sync keeps a ledger:
// on each shard of the target a hash with a field for each of its keys there, which is set before the key is written.

// An origin tells one key of the source from all others. It is the value of a field of the ledger.
type origin struct {
	db, slot int
	hash     uint32
	// skipped is set if the target's own key was left alone.
	skipped bool
}

func originOf(db int, name []byte) origin {
	return origin{db: db, slot: checksum.Slot(name), hash: uint32(xxh3.Hash(name))}
}

func (o origin) String() string {
	text := strconv.Itoa(o.db) + " " + strconv.Itoa(o.slot) + " " + strconv.FormatUint(uint64(o.hash), 10)
	if o.skipped {
		text += " skipped"
	}
	return text
}

func parseOrigin(text string) origin {
	var numbers [3]int64
	words := strings.Fields(text)
	for i, word := range words[:min(len(words), len(numbers))] {
		numbers[i], _ = strconv.ParseInt(word, 10, 64) // as String wrote it
	}
	return origin{db: int(numbers[0]), slot: int(uint64(numbers[1]) % checksum.Slots), hash: uint32(numbers[2]), skipped: len(words) > len(numbers)}
}

// A claim is a key that is about to be written.
type claim struct {
	key
	origin
}

// onLedgers runs a command on the ledger of each key's shard, with arguments for each key. It returns the item of the reply for each.
func (t *target) onLedgers(name string, keys []key, arguments func(i int) []string) ([]live.Reply, error) {
	commands, indexes := make([]keyCommand, len(t.conns)), make([][]int, len(t.conns))
	for i, k := range keys {
		shard := t.ShardOf([]byte(k.name))
		if indexes[shard] == nil {
			commands[shard] = keyCommand{key{0, t.ledgers[shard]}, []string{name, t.ledgers[shard]}}
		}
		commands[shard].args, indexes[shard] = append(commands[shard].args, arguments(i)...), append(indexes[shard], i)
	}
	replies, err := t.runEach(slices.DeleteFunc(commands, func(c keyCommand) bool { return c.args == nil }))
	if err != nil {
		return nil, err
	}
	items := make([]live.Reply, len(keys))
	for n, ofShard := range slices.DeleteFunc(indexes, func(of []int) bool { return of == nil }) {
		for j, i := range ofShard {
			items[i] = replies[n].Item(j)
		}
	}
	return items, nil
}

// lookUp returns the text of each key's origin in the ledger, or "".
func (t *target) lookUp(keys []key) ([]string, error) {
	items, err := t.onLedgers("HMGET", keys, func(i int) []string { return []string{keys[i].field()} })
	return texts(live.Reply{Items: items}), err
}

// forget takes keys that are gone out of the ledger.
func (t *target) forget(keys []key) (err error) {
	if len(keys) > 0 {
		_, err = t.onLedgers("HDEL", keys, func(i int) []string { return []string{keys[i].field()} })
	}
	return err
}

func keysOf(claims []claim) []key {
	keys := make([]key, len(claims))
	for i, c := range claims {
		keys[i] = c.key
	}
	return keys
}

// claim enters keys in the ledger, and returns those that are to be left alone. In a copy, a key that is to be
// replaced stays until then. Otherwise it goes now, since the source did not have it before the command.
func (s *session) claim(t *target, claims []claim, inCopy bool) (skipped []key, err error) {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	fresh, err := t.unclaimed(claims)
	if err != nil {
		return nil, err
	}
	exists, err := t.exist(keysOf(fresh))
	if err != nil || len(fresh) == 0 {
		return nil, err
	}
	var replaced []key
	for i, c := range fresh {
		switch {
		case !exists[i]:
		case s.OnConflict == restore.Replace && !inCopy:
			replaced = append(replaced, c.key)
		case s.OnConflict == restore.Replace:
		case s.OnConflict == restore.Skip && inCopy:
			fresh[i].skipped, skipped = true, append(skipped, c.key)
		default:
			return nil, errWrittenOnBoth(c.key)
		}
	}
	if err = t.byPlace(replaced, unlink); err == nil {
		_, err = t.onLedgers("HSET", keysOf(fresh), func(i int) []string { return []string{fresh[i].field(), fresh[i].origin.String()} })
	}
	return skipped, err
}

// unclaimed returns the claims that the ledger lacks, and fails for one that it contradicts.
func (t *target) unclaimed(claims []claim) (fresh []claim, err error) {
	known, err := t.lookUp(keysOf(claims))
	for i, text := range known {
		switch c := claims[i]; {
		case text == "":
			fresh = append(fresh, c)
		case parseOrigin(text).skipped:
			return nil, fmt.Errorf("the source has written to %v, which was skipped because %w", c.key, ErrConflict)
		case parseOrigin(text) != c.origin:
			return nil, errMerged(c.key)
		}
	}
	return fresh, err
}

func errMerged(k key) error { return inexactf("two keys of the source would both become %v", k) }

// scanLedger calls visit with each page of the entries in a scope: the keys that were written, and the fields of all.
func (s *session) scanLedger(ctx context.Context, t *target, in scope, visit func(ledger string, written []key, fields []string) error) error {
	for _, ledger := range s.allLedgers() {
		err := t.connOf(ledger).scan(ctx, 0, []string{"HSCAN", ledger}, func(page []string) error {
			var (
				written []key
				fields  []string
			)
			for pair := range slices.Chunk(page, 2) {
				if o := parseOrigin(pair[len(pair)-1]); in(o.db, o.slot) {
					fields = append(fields, pair[0])
					if !o.skipped {
						written = append(written, keyOfField(pair[0]))
					}
				}
			}
			return visit(ledger, written, fields)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
