// Package console writes to standard error for a person: lines of text and, on a terminal, a progress bar.
package console

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
)

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Width returns the columns of a terminal, or 0 if w is none.
func Width(w io.Writer) int {
	const usual = 80
	if !IsTerminal(w) {
		return 0
	}
	width, _, _ := term.GetSize(int(w.(*os.File).Fd()))
	return cmp.Or(max(width, 0), usual)
}

// Console is standard error: lines of text and, on a terminal, a progress bar
// below them. It is safe for concurrent use.
type Console struct {
	out  io.Writer
	bars bool
	done atomic.Int64
	// diverted takes all events while the terminal is in other use.
	diverted atomic.Pointer[events.Sink]

	mutex sync.Mutex
	step  *step // nil between steps
	drawn bool
	label string // replaces that of every step, if set
}

type step struct {
	label string
	total int64
	start time.Time
}

const (
	firstDraw = 500 * time.Millisecond // a quick job shows no bar
	redraw    = 100 * time.Millisecond
)

// New returns a console that writes to out.
func New(out io.Writer) *Console { return &Console{out: out, bars: IsTerminal(out)} }

// Events returns a sink that shows the engine's events.
func (c *Console) Events() *events.Sink {
	return &events.Sink{OnNote: c.Say, OnStep: c.Begin, OnAdvance: c.Advance}
}

// Divert sends all lines and steps to sink from now on, or with nil to standard error again.
func (c *Console) Divert(sink *events.Sink) { c.diverted.Store(sink) }

// Say prints a line.
func (c *Console) Say(line string) {
	if sink := c.diverted.Load(); sink != nil {
		sink.Say(line)
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.erase()
	_, _ = fmt.Fprintln(c.out, display.Message(line)) // there is nowhere to report a failure
}

// HideBars ends progress bars, for when results go to the same terminal.
func (c *Console) HideBars() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.erase()
	c.bars, c.step = false, nil
}

// Begin starts the bar of a step of about total bytes, or 0 if that is not
// known. It returns the function that ends it.
func (c *Console) Begin(label string, total int64) (end func()) {
	if sink := c.diverted.Load(); sink != nil {
		return sink.Begin(label, total)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	s := &step{cmp.Or(c.label, label), total, time.Now()}
	c.done.Store(0)
	if c.bars {
		c.step = s
		time.AfterFunc(firstDraw, func() { c.draw(s) })
	}
	return func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.erase()
		c.step = nil
	}
}

// Rename gives the steps from now on one label, for a caller that knows better what they are for.
func (c *Console) Rename(label string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.label = label
}

// Advance adds bytes to the current step.
func (c *Console) Advance(bytes int) {
	c.diverted.Load().Advance(bytes)
	c.done.Add(int64(bytes))
}

func (c *Console) draw(s *step) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.step == s {
		_, _ = fmt.Fprint(c.out, "\r", s.line(c.done.Load(), time.Since(s.start)), "\x1b[K")
		c.drawn = true
		time.AfterFunc(redraw, func() { c.draw(s) })
	}
}

func (c *Console) erase() {
	if c.drawn {
		_, _ = fmt.Fprint(c.out, "\r\x1b[K")
		c.drawn = false
	}
}

func (s *step) line(done int64, elapsed time.Duration) string {
	const width = 24
	rate := display.Size(int64(float64(done)/elapsed.Seconds())) + "/s"
	if s.total <= 0 || done == 0 {
		return fmt.Sprintf("%s  %s  %s", s.label, display.Size(done), rate)
	}
	share := min(float64(done)/float64(s.total), 0.99)
	filled := int(share * width)
	left := time.Duration(float64(elapsed) * (1 - share) / share).Round(time.Second)
	return fmt.Sprintf("%s  %s%s %2.0f%%  %s  %v left", s.label,
		strings.Repeat("█", filled), strings.Repeat("░", width-filled), 100*share, rate, left)
}
