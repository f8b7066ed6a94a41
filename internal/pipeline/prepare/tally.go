package prepare

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Tally counts what came out of a stream, and what did not.
type Tally struct {
	Keys      int64
	HighestDB int
	// ModuleCommands followed the keys, unreplayed.
	ModuleCommands int64
	// Overruled counts the keys that gave way to another of the same name.
	Unselected, Expired, ExpiredFields, Overruled int64
	Losses                                        rdb.Losses
}

func (t *Tally) add(other *Tally) {
	t.Keys += other.Keys
	t.HighestDB = max(t.HighestDB, other.HighestDB)
	t.Unselected += other.Unselected
	t.Expired += other.Expired
	t.ExpiredFields += other.ExpiredFields
	t.Overruled += other.Overruled
	t.Losses.Merge(other.Losses)
}

// Notes returns a sentence for each kind of thing that did not come out as it went in.
func (t *Tally) Notes() []string {
	var notes display.Notes
	notes.Count(t.Expired, "Left out %s; --keep-expired keeps them, and --now sets the moment.", "expired key")
	notes.Count(t.ExpiredFields, "Left out %s.", "expired hash field")
	notes.Count(t.Unselected, "Left out %s that the selection does not cover.", "key")
	notes.Count(t.Overruled, "Left out %s in favour of another of the same name.", "duplicate key")
	notes.Count(t.ModuleCommands, "Kept %s unreplayed, for a server that has the modules.", "command")
	for _, loss := range t.Losses {
		switch {
		case loss.Stripped:
			notes = append(notes, fmt.Sprintf("Stripped %v.", loss))
		case loss.Kind.IsData():
			notes = append(notes, fmt.Sprintf("Lost %v.", loss))
		default:
			notes = append(notes, fmt.Sprintf("Dropped bookkeeping, %v.", loss))
		}
	}
	return notes
}
