package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	growth = 10
	// leastLargeTime gives short jobs more rounds: a shared host changes its speed every few seconds.
	leastLargeTime = 30 * time.Second
	// mostSlowing is how much more time a key may take in the larger data set.
	mostSlowing = 0.3
)

var growthHeads = []string{"Job", "Data", "Time", "At ten times the size", "Time per key", "Peak memory", "Bound", "Result"}

// growthRow runs a job by turns ten times at b's scale and once at that of large. It compares means:
// the best of many short runs would catch a quiet moment of the machine, which a long run cannot.
func (b *bench) growthRow(large *bench, j job) ([]string, error) {
	if err := errors.Join(b.warm(j), large.warm(j)); err != nil {
		return nil, err
	}
	var smallTime, largeTime time.Duration
	var peak uint64
	rounds := 0
	for ; rounds < b.runs || largeTime < leastLargeTime; rounds++ {
		for i := range growth + 1 {
			on, total := b, &smallTime
			if i == growth/2 {
				on, total = large, &largeTime
			}
			spent, err := on.runTool(j)
			if err != nil {
				return nil, err
			}
			*total, peak = *total+spent.time, max(peak, spent.peak)
		}
	}
	var theirs cost
	if j.memory.ofPeer != 0 {
		var err error
		if theirs, err = j.peer.run(large, large.path(j.peerData())); err != nil {
			return nil, err
		}
	}
	slowing, bound := largeTime.Seconds()/smallTime.Seconds()-1, j.memory.bytes(large.scaled(j.data.keys), theirs.peak)
	return []string{
		j.name, j.dataName(), seconds(smallTime / time.Duration(rounds*growth)), seconds(largeTime / time.Duration(rounds)),
		fmt.Sprintf("%+.0f%%", 100*slowing), humanize.IBytes(peak), humanize.IBytes(bound), verdict(slowing > mostSlowing, peak > bound),
	}, nil
}
