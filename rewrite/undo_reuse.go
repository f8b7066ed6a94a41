package rewrite

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
)

// A Counter is a string, or a field of a hash, that was lost at Old and has since counted from zero to New.
type Counter struct {
	Key
	// Field is nil for a string.
	Field    []byte
	Old, New int64
}

func counterOf(db int, r reuse.Restart) Counter {
	c := Counter{Key: Key{db, []byte(r.Key)}, Old: r.Old, New: r.New}
	if r.InHash {
		c.Field = append([]byte{}, r.Field...)
	}
	return c
}

func (c Counter) String() string {
	if c.Field != nil {
		return fmt.Sprintf("the field %.200q of %.200q (db %d)", c.Field, c.Name, c.DB)
	}
	return fmt.Sprintf("%.200q (db %d)", c.Name, c.DB)
}

// A Reuse is a counter that has given the IDs of old objects to new ones.
type Reuse struct {
	Counter Counter
	// Prefix stands before the ID in the name of an object. If Hash is set, the objects are its fields.
	Prefix, Hash []byte
	// Objects counts the old objects that share their ID with a new one, or that were renumbered.
	Objects int64
	// Globs are the patterns that [UndoOptions.RenumberIDs] needs for them.
	Globs []string
	// NewIDs is set if they were renumbered, and has each old ID with its new one.
	NewIDs [][2]int64
}

func reuseOf(ids keyspace.ReusedIDs) Reuse {
	r := Reuse{Counter: counterOf(ids.DB, ids.Restart), Prefix: []byte(ids.Prefix), Objects: ids.Objects, Globs: ids.Globs, NewIDs: ids.NewIDs}
	if ids.Hash != "" {
		r.Hash, r.Prefix = []byte(ids.Hash), r.Prefix[len(reuse.FieldName(nil, []byte(ids.Hash), nil)):]
	}
	return r
}

// Pattern describes the names of the objects.
func (r Reuse) Pattern() string {
	pattern := fmt.Sprintf("%.200q", reuse.Literal(string(r.Prefix))+"*")
	if r.Hash != nil {
		return fmt.Sprintf("the fields %s of %.200q", pattern, r.Hash)
	}
	return pattern
}

func (r Reuse) String() string {
	return fmt.Sprintf("%s: the counter %v stood at %d, started again and has reached %d; IDs used twice: %d",
		r.Pattern(), r.Counter, r.Counter.Old, r.Counter.New, r.Objects)
}

// Unread counts the old entries of a stream that lie behind the position of a group which never got them.
type Unread struct {
	Key
	Entries int64
}

func (u Unread) String() string {
	return fmt.Sprintf("%.200q (db %d): entries that a consumer group has not handled: %d", u.Name, u.DB, u.Entries)
}
