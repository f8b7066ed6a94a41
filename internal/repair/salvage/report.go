package salvage

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/display"
)

// mostListed keeps a summary readable however much is wrong. JSON has it all.
const mostListed = 20

// Notes says what was found, left out and assumed.
func (s *Salvage) Notes() []string {
	if s.Whole() {
		return []string{"The RDB shows no damage."}
	}
	var lines display.Notes
	list := func(n int, write func(i int) string) {
		for i := range min(n, mostListed) {
			lines = append(lines, write(i))
		}
		lines.If(n > mostListed, "  and %s more, which --json lists.", display.Number(int64(n-mostListed)))
	}
	if c := s.Correction; c != nil {
		lines.If(true, "The checksum located one wrong byte, at offset %d. It was corrected, and the checksum now matches.", c.Offset)
	}
	list(len(s.Damage), func(i int) string {
		return fmt.Sprintf("No key could be read in bytes %d to %d.", s.Damage[i].Start, s.Damage[i].End)
	})
	lines.If(s.Cut, "The end of the RDB is missing, with any databases that it held.")
	lines.If(s.Missing > 0, "The RDB declares %s more than could be read.", display.Count(s.Missing, "key"))
	lines.If(s.MissingUnknown, "Not every database has a key count that could be read, so the number of lost keys is not known.")
	lines.If(s.Checksum == Mismatched && len(s.Damage)+len(s.Omitted) == 0, "Every record can be read, yet the checksum is wrong: some name, value or TTL is not as it was written.")
	list(len(s.Omitted), func(i int) string { return "Left out " + s.Omitted[i].describe() })
	list(len(s.Suspect), func(i int) string { return "Check " + s.Suspect[i].describe() })
	list(len(s.Doubts), func(i int) string {
		d := s.Doubts[i]
		return fmt.Sprintf("The database of the %s from offset %d is not proven. They were put in %d, as you chose.",
			display.Count(d.Keys, "key"), d.Start, d.Database)
	})
	if s.Checksum == Matched {
		return append(lines, "Records have no checksum of their own: with a second wrong byte, a flipped bit inside a value could not have been found.")
	}
	return append(lines, "Records have no checksum of their own, so a flipped bit inside a value cannot be found.")
}

// Reason says what is wrong with the key.
func (p Problem) Reason() string {
	return map[Problem]string{
		Holed:      "its value has a run of NUL bytes, as a hole leaves it",
		Repeated:   "an earlier key has that name",
		LostExpiry: "it has no TTL, but the damage before it may have held one",
	}[p]
}

func (k Key) describe() string {
	return fmt.Sprintf("%.200q (db %d, offset %d): %s.", k.Name, k.DB, k.Offset, k.Problem.Reason())
}
