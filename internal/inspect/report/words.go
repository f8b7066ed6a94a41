package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
)

// Span formats a number of seconds in the largest unit that suits it, such as "45 min".
func Span(seconds int64) string {
	for _, unit := range []struct {
		seconds int64
		name    string
	}{{day, "d"}, {hour, "h"}, {minute, "min"}} {
		if seconds == unit.seconds || seconds >= 2*unit.seconds {
			return fmt.Sprintf("%s %s", display.Number((seconds+unit.seconds/2)/unit.seconds), unit.name)
		}
	}
	return fmt.Sprintf("%d s", seconds)
}

// Share formats part as a percentage of whole. It says 0% only of none, and 100% only of all.
func Share(part, whole int64) string {
	percent := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part > 0 && percent < 1:
		return "<1%"
	case part < whole && percent > 99:
		return "99%"
	}
	return fmt.Sprintf("%.0f%%", percent)
}

// Describe lists what is known about the file, in short phrases.
func (s *Source) Describe() []string {
	phrases := []string{strings.TrimSpace(s.Format.String() + " " + s.Version), display.Size(s.Size)}
	if s.Size == 0 {
		phrases = phrases[:1]
	}
	if s.Writer != "" {
		phrases = append(phrases, display.Escape(s.Writer))
	}
	if !s.WrittenAt.IsZero() {
		phrases = append(phrases, display.Time(s.WrittenAt))
	}
	return phrases
}

// Targets names the servers on which memory is estimated.
func (r *Report) Targets() string {
	var names []string
	for _, source := range r.Sources {
		if name := source.Target.String(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// Left formats the time that a key had left.
func (k Key) Left() string {
	switch {
	case k.TTL == nil:
		return "none"
	case *k.TTL < 0:
		return "overdue"
	}
	return Span(*k.TTL)
}

// Remarks lists what else there is to say about the AOF, in sentences.
func (s *Source) Remarks() (remarks display.Notes) {
	a := s.AOF
	remarks.If(a.Rewritten > 0 && a.Rewritten < s.Size, "A rewrite would leave about %s and save %s.", display.Size(a.Rewritten), Share(s.Size-a.Rewritten, s.Size))
	remarks.If(a.Rewritten > 0 && a.Rewritten >= s.Size, "A rewrite would save nothing.")
	remarks.Count(a.TornBytes, "The end is torn: %s left out, as a server would.", "byte")
	remarks.If(len(a.Writes) == 0 && a.Commands > 0, "Writes have no times (see aof-timestamp-enabled).")
	return remarks
}
