// Command bench times rdbtool beside the tools of Redis 8.8, on data that the
// server wrote, and prints a Markdown table. It runs from the root of the
// module, as "make bench" does.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A bench is one run of the program.
type bench struct {
	tool  string
	dir   string // holds a folder for each scale, with a data directory for each data set
	scale float64
	runs  int
	// variant picks the data sets: see [feeder].
	variant int
	// grows is set to compare each job with itself on larger data, and not with its peer.
	grows bool
}

func main() {
	log.SetFlags(0)
	var b bench
	flag.StringVar(&b.tool, "tool", "bin/rdbtool", "the `program` to time")
	flag.StringVar(&b.dir, "dir", ".bench", "the `folder` in which data sets are kept between runs")
	flag.Float64Var(&b.scale, "scale", 1, "the size of the data sets, as a multiple of the standard size")
	flag.IntVar(&b.variant, "variant", 0, "1 for the second data sets")
	flag.IntVar(&b.runs, "runs", 3, "report the best of this many runs")
	selection := flag.String("jobs", "", "run the jobs whose \"NAME on DATA\" matches this `regexp`")
	memory := flag.Bool("memory", false, "run the jobs on huge keys, pipes and zstd files, which have no peer")
	flag.BoolVar(&b.grows, "growth", false, "compare the time per key with that on data of ten times the size")
	keys := flag.Bool("keys", false, "time the browser's answers to key presses")
	flag.Parse()
	all := jobs
	if *keys {
		all = keyJobs
	}
	if *memory {
		all, b.runs = memoryJobs(), 1
	}
	if err := b.run(all, *selection); err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(jobs []job, selection string) error {
	if b.scale < 0.001 || b.runs < 1 {
		return errors.New("-scale must be at least 0.001, and -runs at least 1")
	}
	pattern, err := regexp.Compile(selection)
	if err != nil {
		return err
	}
	if b.dir, err = filepath.Abs(b.dir); err != nil {
		return err
	}
	heads, row, method, sizes := raceHeads, b.raceRow, "best of", []*bench{b}
	if b.grows {
		large := *b
		large.scale *= growth
		heads, method, sizes = growthHeads, "mean of at least", append(sizes, &large)
		row = func(j job) ([]string, error) { return b.growthRow(&large, j) }
	}
	chosen := slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !pattern.MatchString(j.String()) })
	for _, j := range chosen {
		for _, size := range sizes {
			if err := size.prepare(j.data); err != nil {
				return err
			}
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("no job matches %q", selection)
	}

	fmt.Printf("Scale %g, %s %d, %d cores, %s/%s\n\n", b.scale, method, b.runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	printRow(heads)
	fmt.Println("|" + strings.Repeat("---|", len(heads)))
	var failures []error
	for _, j := range chosen {
		cells, err := row(j)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", j, err))
			continue
		}
		printRow(cells)
	}
	return errors.Join(failures...)
}

// race runs a job and its peer by turns, so that both meet the same conditions.
func (b *bench) race(j job) (ours, theirs cost, err error) {
	if err := errors.Join(warm(b.path(j.data)), warm(b.path(j.peerData()))); err != nil {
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
		other, err := j.peer.run(b, b.path(j.peerData()))
		if err != nil {
			return ours, theirs, err
		}
		theirs = theirs.merge(other)
	}
	return ours, theirs, nil
}

var raceHeads = []string{"Job", "Data", "Time", "Peer", "Its time", "Times as fast", "Target", "Peak memory", "Bound", "Result"}

func (b *bench) raceRow(j job) ([]string, error) {
	ours, theirs, err := b.race(j)
	if err != nil {
		return nil, err
	}
	ratio := theirs.time.Seconds() / ours.time.Seconds()
	bound := j.memory.bytes(b.scaled(j.data.keys), theirs.peak)
	against := make([]string, 4)
	if j.peer.run != nil {
		against = []string{j.peer.name, seconds(theirs.time), fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%.2g", j.target)}
	}
	return slices.Concat(
		[]string{j.name, j.dataName(), seconds(ours.time)}, against,
		[]string{humanize.IBytes(ours.peak), humanize.IBytes(bound), verdict(ratio < j.target || j.within > 0 && ours.time > j.within, ours.peak > bound)},
	), nil
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f s", d.Seconds()) }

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

func printRow(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
