package display

import "fmt"

// Notes collects the sentences of a report.
type Notes []string

// If adds a sentence if it applies.
func (n *Notes) If(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

// Count adds a sentence whose one verb stands for a [Count] of things, if there are any.
func (n *Notes) Count(count int64, format, thing string) {
	n.If(count > 0, format, Count(count, thing))
}
