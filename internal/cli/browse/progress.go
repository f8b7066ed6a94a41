package browse

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
)

// progress holds the engine's present step.
type progress struct {
	step atomic.Pointer[step]
	done atomic.Int64
}

type step struct {
	label string
	total int64
}

func (p *progress) events() *events.Sink {
	return &events.Sink{
		OnNote:    func(string) {}, // the session keeps those that matter
		OnAdvance: func(bytes int) { p.done.Add(int64(bytes)) },
		OnStep: func(label string, total int64) func() {
			s := &step{label, total}
			p.done.Store(0)
			p.step.Store(s)
			return func() { p.step.CompareAndSwap(s, nil) }
		},
	}
}

func (p *progress) line(st *styles) string {
	const width = 24
	s, done := p.step.Load(), p.done.Load()
	switch {
	case s == nil:
		return "Reading…"
	case s.total <= 0:
		return s.label + "  " + display.Size(done)
	}
	done = min(done, s.total-1)
	filled := int(width * done / s.total)
	bar := st.memory.Render(strings.Repeat("━", filled)) + st.quiet.Render(strings.Repeat("─", width-filled))
	return fmt.Sprintf("%s  %s %d%%", s.label, bar, 100*done/s.total)
}
