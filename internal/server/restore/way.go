package restore

import "github.com/rdbtool/rdbtool/rdb"

// hugeKey is the size from which a key goes in pieces. No server's limit on an argument is lower than twice this.
const hugeKey = 512 << 10

// A way is how a key is written.
type way int

const (
	bySet way = iota
	byRestore
	// inTransaction is plain commands between MULTI and EXEC, where there is no RESTORE.
	inTransaction
	// inPieces is plain commands one by one, under another name.
	inPieces
)

func (sh *shard) wayOf(e *rdb.Entry, target rdb.Target) way {
	isHuge := e.Value.Size() > hugeKey
	if e.Value.Type() == rdb.TypeString && len(e.Meta) == 0 && (!e.HasExpiry || target.Has(rdb.FeatureSetWithExpiryTime)) {
		// A string that was compressed stays so, if it is long.
		if length, err := e.Value.Len(); err == nil && length <= hugeKey && !isHuge {
			return bySet
		}
	}
	switch {
	case sh.noRestore != "" && sh.takesTransactions && !isHuge && !swells(e):
		return inTransaction
	case sh.noRestore != "", isHuge && (sh.proxy == nil || sh.proxy.takesScripts() && splitsFreely(e)):
		return inPieces
	}
	return byRestore
}

// swells reports whether a small value is a long string that was compressed.
func swells(e *rdb.Entry) bool {
	length, _ := e.Value.Len() // a damaged value fails when it is written
	return e.Value.Type() == rdb.TypeString && length > hugeKey
}

// splitsFreely reports whether the commands for a value are all of a kind that [splitForScript] can cut.
func splitsFreely(e *rdb.Entry) bool {
	switch e.Value.Type() {
	case rdb.TypeList, rdb.TypeSet, rdb.TypeSortedSet, rdb.TypeHash:
		return len(e.Meta) == 0 && !e.Value.Encoding().HasFieldTTLs()
	}
	return false
}
