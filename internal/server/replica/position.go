package replica

import "fmt"

// A Position is a place in a primary's stream of commands.
type Position struct {
	ID     string // of the history
	Offset int64  // of the last byte
	DB     int    // selected there
}

// Known is false of the zero Position.
func (p Position) Known() bool { return p.ID != "" }

// String returns the form in which followers store a position.
func (p Position) String() string { return fmt.Sprintf("%s %d %d", p.ID, p.Offset, p.DB) }

// ParsePosition returns an unknown position for a text that is none.
func ParsePosition(text string) (p Position) {
	const idSize = 40
	if _, err := fmt.Sscanf(text, "%s %d %d", &p.ID, &p.Offset, &p.DB); err != nil || len(p.ID) != idSize {
		return Position{}
	}
	return p
}
