package restore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/base/units"
)

// stepsPerSecond is how finely a rate is spread over a second.
const stepsPerSecond = 50

// A Rate limits a restore to so many keys or bytes a second. The zero Rate does not.
type Rate struct{ Keys, Bytes int64 }

// ParseRate reads a number of keys, such as 5000, or a size with its unit, such as 20mb.
func ParseRate(text string) (rate Rate, err error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), "/s")
	if rate.Keys, err = strconv.ParseInt(text, 10, 64); err != nil {
		rate.Keys = 0
		rate.Bytes, err = units.Size(text)
	}
	switch {
	case err != nil || rate.Keys+rate.Bytes <= 0:
		return Rate{}, errors.New("give keys a second, such as 5000, or bytes with their unit, such as 20mb")
	case rate.Bytes > 0 && !strings.HasSuffix(strings.ToLower(text), "b"):
		return Rate{}, errors.New("that could be keys or bytes: write keys in digits, such as 5000, or end the size in b, such as 5kb")
	}
	return rate, nil
}

// cost returns the time that the rate allows for so much.
func (r Rate) cost(keys, bytes int) time.Duration {
	switch {
	case r.Keys > 0:
		return time.Duration(float64(keys) / float64(r.Keys) * float64(time.Second))
	case r.Bytes > 0:
		return time.Duration(float64(bytes) / float64(r.Bytes) * float64(time.Second))
	}
	return 0
}

// fillsStep reports whether so much should be sent now, to keep the flow even.
func (r Rate) fillsStep(keys, bytes int) bool {
	return r != Rate{} && r.cost(keys, bytes) >= time.Second/stepsPerSecond
}

// A pacer keeps sends to a rate. Time lost in a stall is not made up in a burst.
type pacer struct {
	rate Rate
	next time.Time
}

// reserve books the time for a send, and returns how long it must wait.
func (p *pacer) reserve(now time.Time, keys, bytes int) time.Duration {
	// A timer fires a little late, and that much may be made up.
	if earliest := now.Add(-time.Second / stepsPerSecond); p.next.Before(earliest) {
		p.next = earliest
	}
	wait := p.next.Sub(now)
	p.next = p.next.Add(p.rate.cost(keys, bytes))
	return max(wait, 0)
}

func (p *pacer) wait(ctx context.Context, keys, bytes int) error {
	if wait := p.reserve(time.Now(), keys, bytes); wait > 0 {
		retry.Sleep(ctx, wait)
	}
	return context.Cause(ctx)
}
