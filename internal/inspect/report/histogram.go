package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// timeBounds are the ends of the fine bins, in seconds. The coarse ones are among them.
var (
	timeBounds = [...]int64{
		0, 10, 20, 30, minute, 2 * minute, 3 * minute, 5 * minute, 10 * minute, 15 * minute, 20 * minute, 30 * minute, 45 * minute,
		hour, 2 * hour, 3 * hour, 4 * hour, 6 * hour, 8 * hour, 12 * hour, 18 * hour,
		day, 2 * day, 3 * day, 5 * day, 7 * day, 10 * day, 14 * day, 21 * day, 30 * day, 60 * day, 90 * day, 180 * day, 365 * day,
	}
	expiryBounds    = []int64{0, minute, 10 * minute, hour, day, 7 * day, 30 * day}
	idleBounds      = expiryBounds[1:]
	frequencyBounds = []int64{1, 6, 10, 20, 50, 100}
)

// timeHistogram sums keys by a number of seconds.
type timeHistogram [len(timeBounds) + 1]Totals

func (h *timeHistogram) add(seconds int64, totals Totals) {
	// A search without branches: the processor could predict none of them.
	bin := 0
	for width := len(h); width > 1; width -= width / 2 {
		if seconds >= timeBounds[bin+width/2-1] {
			bin += width / 2
		}
	}
	h[bin].Add(totals)
}

func (h *timeHistogram) bins(bounds []int64) []Bin {
	bins := emptyBins(bounds, func(from, below int64) string {
		switch {
		case below == 0:
			return "overdue"
		case from == 0:
			return "under " + Span(below)
		case below == math.MaxInt64:
			return "over " + Span(from)
		}
		start, end := Span(from), Span(below)
		if number, unit, _ := strings.Cut(start, " "); strings.HasSuffix(end, unit) {
			return number + "-" + end
		}
		return start + "-" + end
	})
	for i, totals := range h {
		bin := len(bounds)
		if i < len(timeBounds) {
			bin, _ = slices.BinarySearch(bounds, timeBounds[i])
		}
		bins[bin].Add(totals)
	}
	return bins
}

// frequencyHistogram sums keys by LFU counter.
type frequencyHistogram [math.MaxUint8 + 1]Totals

func (h *frequencyHistogram) bins() []Bin {
	bins := emptyBins(frequencyBounds, func(from, below int64) string {
		if below == from+1 {
			return strconv.FormatInt(from, 10)
		}
		return fmt.Sprintf("%d-%d", from, min(below-1, math.MaxUint8))
	})
	for counter, totals := range h {
		bin, _ := slices.BinarySearch(frequencyBounds, int64(counter)+1)
		bins[bin].Add(totals)
	}
	return bins
}

func (h *frequencyHistogram) median() int64 {
	rest := sum(h[:]).Keys / 2
	for counter, totals := range h {
		if rest -= totals.Keys; rest < 0 {
			return int64(counter)
		}
	}
	return 0
}

func emptyBins(bounds []int64, label func(from, below int64) string) []Bin {
	bins, from := make([]Bin, 0, len(bounds)+1), int64(0)
	for _, below := range bounds {
		bins, from = append(bins, Bin{Label: label(from, below), Below: &below}), below
	}
	return append(bins, Bin{Label: label(from, math.MaxInt64)})
}

func sum(all []Totals) (total Totals) {
	for _, totals := range all {
		total.Add(totals)
	}
	return total
}

func addAll(into, from []Totals) {
	for i, totals := range from {
		into[i].Add(totals)
	}
}
