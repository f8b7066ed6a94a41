package duplicate

import (
	"fmt"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// An Error lists keys that occur more than once.
type Error struct {
	Repeats Repeats
	// Stopped is set if there were too many to count.
	Stopped bool
}

func (e *Error) Error() string {
	const mostListed = 10
	var text strings.Builder
	fmt.Fprintf(&text, "the same key twice in one database, which a server refuses (%s):", display.Count(int64(len(e.Repeats)), "duplicate key"))
	for i, key := range e.Repeats.Sorted() {
		if i == mostListed {
			fmt.Fprintf(&text, "\n  and %d more", len(e.Repeats)-i)
			break
		}
		fmt.Fprintf(&text, "\n  %.200q in db %d, %d times", key.Name, key.DB, e.Repeats[key])
	}
	if e.Stopped {
		text.WriteString(" and more: the rest was not read")
	}
	return text.String()
}

// Is makes it an error about the data.
func (*Error) Is(target error) bool { return target == fault.ErrData }
