package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A peerRun is what a peer took on some data, and when.
type peerRun struct {
	peer string
	path string
	cost cost
	at   time.Time
}

// peerAge is how long a peer's run stands for the jobs that follow it. A shared host changes its speed.
const peerAge = 10 * time.Second

// race runs a job and its peer by turns, so that both meet the same conditions.
func (b *bench) race(j job) (ours, theirs cost, err error) {
	if err := b.warm(j); err != nil {
		return ours, theirs, err
	}
	for range b.runs {
		own, err := b.runTool(j)
		if err != nil {
			return ours, theirs, err
		}
		ours = ours.merge(own)
		if j.peer.run == nil {
			continue
		}
		last, path := &b.lastPeer, b.path(j.peerData())
		if last.peer != j.peer.name || last.path != path || time.Since(last.at) > min(peerAge, 3*last.cost.time) {
			other, err := j.peer.run(b, path)
			if err != nil {
				return ours, theirs, err
			}
			*last = peerRun{j.peer.name, path, other, time.Now()}
		}
		theirs = theirs.merge(last.cost)
	}
	return ours, theirs, nil
}

// raceHeads has a column of ratios for each of the sets.
func raceHeads(sets []*bench) []string {
	heads := []string{"Job", "Data", "Peer", "Time", "Its time"}
	for _, set := range sets {
		heads = append(heads, set.column)
	}
	return append(heads, "Goal", "Peak memory", "Its peak", "Bound", "Result")
}

// raceRow gives the times on the first of the sets, and the highest peak. It judges all but the small one.
func raceRow(sets []*bench, j job) ([]string, error) {
	cells := []string{j.name, j.dataName(), j.peer.name}
	var highest, itsPeak, itsBound uint64
	var tooSlow, tooLarge bool
	for i, set := range sets {
		ours, theirs, err := set.race(j)
		if err != nil {
			return nil, err
		}
		ratio := theirs.time.Seconds() / ours.time.Seconds()
		if i == 0 {
			cells = append(cells, seconds(ours.time), seconds(theirs.time))
		}
		cells = append(cells, figure(ratio))
		if set.scale < sets[0].scale {
			continue
		}
		bound := j.memory.bytes(set.scaled(j.data.keys), theirs.peak)
		if ours.peak > highest {
			highest, itsPeak, itsBound = ours.peak, theirs.peak, bound
		}
		tooSlow = tooSlow || ratio < j.target || j.within > 0 && ours.time > j.within
		tooLarge = tooLarge || ours.peak > bound
	}
	return append(cells, figure(j.target), humanize.IBytes(highest), humanize.IBytes(itsPeak), humanize.IBytes(itsBound), verdict(tooSlow, tooLarge)), nil
}

func figure(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", ratio)
}

func seconds(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("%.3f s", d.Seconds())
}

func verdict(tooSlow, tooLarge bool) string {
	var misses []string
	if tooSlow {
		misses = append(misses, "too slow")
	}
	if tooLarge {
		misses = append(misses, "too large")
	}
	return cmp.Or(strings.Join(misses, ", "), "ok")
}
