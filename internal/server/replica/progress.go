package replica

import (
	"fmt"
	"sync"
	"time"
)

// A Progress tells up to what time a sink holds every write of the server, by comparing the offsets
// that the server reports with those that the sink has reached. It is safe for concurrent use.
type Progress struct {
	mu      sync.Mutex
	seen    time.Time
	offset  int64 // that has been reached, or -1 before a link records
	pending []reported
}

// reported says that the server had gone no further than offset at that time.
type reported struct {
	at     time.Time
	offset int64
}

// Reset forgets the offsets, which may be of another history.
func (p *Progress) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset, p.pending = -1, nil
}

// ServerAt notes that the server had gone no further than offset at a time.
func (p *Progress) ServerAt(at time.Time, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending, reported{at, offset})
	p.settle()
}

// Reached notes that the sink has all up to offset, and returns the time up to which it is complete.
func (p *Progress) Reached(offset int64) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset = offset
	p.settle()
	return p.seen
}

func (p *Progress) settle() {
	for ; len(p.pending) > 0 && p.pending[0].offset <= p.offset; p.pending = p.pending[1:] {
		p.seen = p.pending[0].at
	}
}

// Has reports whether the sink has all up to offset.
func (p *Progress) Has(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offset >= offset
}

// CompleteUntil returns the time up to which the sink has every write, or zero if that is not known.
func (p *Progress) CompleteUntil() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen
}

// SetCompleteUntil takes over what an earlier run knew.
func (p *Progress) SetCompleteUntil(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = t
}

// Lag returns how old the oldest write may be that the sink lacks, and how many bytes of the stream it is
// known to lack. Both are zero if it has all that the server has just reported. With no knowledge, the age counts from start.
func (p *Progress) Lag(start time.Time) (age time.Duration, bytes int64) {
	const fresh = 5 * infoInterval
	p.mu.Lock()
	defer p.mu.Unlock()
	age = time.Since(p.seen)
	if p.seen.IsZero() {
		age = time.Since(start)
	} else if len(p.pending) == 0 && age < fresh {
		age = 0
	}
	if len(p.pending) > 0 && p.offset >= 0 {
		bytes = max(p.pending[len(p.pending)-1].offset-p.offset, 0)
	}
	return age, bytes
}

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
