package keyspace

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// Moves bring lost keys back whole, apart from their newer versions.
type Moves struct {
	DBs map[int]int
	// Prefixes are tried in order, and the first that a key starts with is replaced.
	Prefixes []Prefix
}

// A Prefix is the old and new start of keys.
type Prefix struct{ Old, New []byte }

func (m *Moves) place(key Key) (_ Key, moves bool) {
	to := key
	if db, mapped := m.DBs[key.DB]; mapped {
		to.DB = db
	}
	for _, prefix := range m.Prefixes {
		if rest, ok := bytes.CutPrefix(key.Name, prefix.Old); ok {
			to.Name = slices.Concat(prefix.New, rest)
			break
		}
	}
	return to, to.DB != key.DB || !bytes.Equal(to.Name, key.Name)
}

// A PlacementError says why a lost key rules out the new names, IDs or databases that were asked for.
type PlacementError struct {
	Key    Key
	Reason string
}

func (e *PlacementError) Error() string { return describe(e.Key) + ": " + e.Reason }

func describe(key Key) string { return fmt.Sprintf("%.200q (db %d)", key.Name, key.DB) }

// moveKeys takes all the keys out before it puts any back, so that two databases can change places.
func (u *Undo) moveKeys(lostByDB []*lostKeys) error {
	moves := &u.rules.Moves
	if len(moves.DBs)+len(moves.Prefixes) == 0 {
		return nil
	}
	var moving []displaced
	for _, g := range lostByDB {
		if err := u.checkMovable(g); err != nil {
			return err
		}
		for key, r := range g.lost.inOrder() {
			if to, moves := moves.place(Key{g.db.number, bytes.Clone(key)}); moves {
				if !u.expired(r) {
					u.report.Moved++
				}
				moving = append(moving, u.displace(g, key, to))
			}
		}
	}
	matches := int64(len(moving)) + u.report.Applied
	if u.exchange != nil {
		u.exchange.moving += matches
		matches = u.exchange.moving
	}
	if matches == 0 && u.isLead() {
		return errNothingMatches
	}
	for _, d := range moving {
		g := u.lostKeys(u.ks.database(d.to.DB))
		if err := g.put(d, g.db.keys); err != nil {
			return err
		}
	}
	u.ks.scratch.clear()
	return nil
}

// checkMovable refuses a value that names a key by its old prefix, which would lead nowhere or to a newer key.
func (u *Undo) checkMovable(g *lostKeys) error {
	moves := &u.rules.Moves
	for _, name := range slices.Sorted(maps.Keys(g.db.held)) {
		key := Key{g.db.number, []byte(name)}
		if _, moves := moves.place(key); moves && u.isLost(g.db.held[name]) {
			return &PlacementError{key, "only a server can work out its value, from commands that name it in its old place"}
		}
	}
	if len(moves.Prefixes) == 0 {
		return nil
	}
	return u.findMention(g, g.lost.inOrder(), func(text []byte) []byte {
		for _, prefix := range moves.Prefixes {
			if len(prefix.Old) == 0 && g.lost.has(text) {
				return text
			} else if holdsPrefix(text, prefix.Old) {
				return prefix.Old
			}
		}
		return nil
	})
}

// holdsPrefix reports whether a name in a text starts with prefix: "faq:1" does not start with "q:".
func holdsPrefix(text, prefix []byte) bool {
	for at := 0; len(prefix) > 0; at++ {
		i := bytes.Index(text[at:], prefix)
		at += i
		if i < 0 {
			break
		}
		if at == 0 || !reuse.IsWordByte(text[at-1]) || !reuse.IsWordByte(prefix[0]) {
			return true
		}
	}
	return false
}

// findMention fails for the first lost value in which find sees a name that is about to change.
func (u *Undo) findMention(g *lostKeys, lost iter.Seq2[[]byte, *record], find func(text []byte) []byte) error {
	for key, r := range lost {
		var found []byte
		err := u.eachText(r, func(text []byte) {
			if found == nil {
				found = bytes.Clone(find(text))
			}
		})
		if err != nil {
			return err
		}
		if found != nil && !u.expired(r) {
			return &PlacementError{Key{g.db.number, bytes.Clone(key)}, fmt.Sprintf("its value holds %.200q, and values are never edited", found)}
		}
	}
	return nil
}

// eachText shows the strings of a value, which it does not decode for good. It cannot see into a module's.
func (u *Undo) eachText(r *record, visit func(text []byte)) error {
	value, err := r.value.encode(&u.builder, u.rules.Target)
	switch {
	case err != nil || value.Type() == rdb.TypeModule:
	case value.Type() == rdb.TypeStream:
		_, err = value.Stream(func(e *rdb.StreamEntry) error {
			for _, text := range e.Fields {
				visit(text)
			}
			return nil
		})
	default:
		err = value.Elements(func(el *rdb.Element) error {
			visit(el.Data)
			if value.Type() == rdb.TypeHash {
				visit(el.Field)
			}
			return nil
		})
	}
	return err
}
