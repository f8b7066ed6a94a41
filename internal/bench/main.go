// Command bench times rdbtool beside the tools of Redis 8.8, on data that the
// server wrote, and prints a Markdown table. It runs from the root of the
// module, as "make bench" does.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A bench is one run of the program.
type bench struct {
	tool  string
	dir   string // holds a data directory for each data set at this scale
	scale float64
	runs  int
}

func main() {
	log.SetFlags(0)
	var b bench
	flag.StringVar(&b.tool, "tool", "bin/rdbtool", "the `program` to time")
	flag.StringVar(&b.dir, "dir", ".bench", "the `folder` in which data sets are kept between runs")
	flag.Float64Var(&b.scale, "scale", 1, "the size of the data sets, as a multiple of the standard size")
	flag.IntVar(&b.runs, "runs", 3, "report the best of this many runs")
	selection := flag.String("jobs", "", "run the jobs whose \"NAME on DATA\" matches this `regexp`")
	memory := flag.Bool("memory", false, "run the jobs on huge keys, pipes and zstd files, which have no peer")
	flag.Parse()
	all := jobs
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
	if b.dir, err = filepath.Abs(filepath.Join(b.dir, fmt.Sprint("x", b.scale))); err != nil {
		return err
	}
	var chosen []job
	for _, j := range jobs {
		if pattern.MatchString(j.String()) {
			chosen = append(chosen, j)
			if err := b.prepare(j.data); err != nil {
				return err
			}
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("no job matches %q", selection)
	}

	fmt.Printf("Scale %g, best of %d, %d cores, %s/%s\n\n", b.scale, b.runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	printRow([]string{"Job", "Data", "Time", "Peer", "Its time", "Times as fast", "Target", "Peak memory", "Bound", "Result"})
	fmt.Println("|" + strings.Repeat("---|", 10))
	var failures []error
	for _, j := range chosen {
		ours, theirs, err := b.race(j)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", j, err))
			continue
		}
		printRow(b.row(j, ours, theirs))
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
		if ours = ours.merge(own); j.peer.run == nil {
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

func (b *bench) row(j job, ours, theirs cost) []string {
	ratio := theirs.time.Seconds() / ours.time.Seconds()
	bound := j.memory.bytes(b.scaled(j.data.keys), theirs.peak)
	var misses []string
	if ratio < j.target {
		misses = append(misses, "too slow")
	}
	if ours.peak > bound {
		misses = append(misses, "too large")
	}
	if misses == nil {
		misses = []string{"ok"}
	}
	against := make([]string, 4)
	if j.peer.run != nil {
		against = []string{j.peer.name, fmt.Sprintf("%.3f s", theirs.time.Seconds()), fmt.Sprintf("%.1f", ratio), fmt.Sprint(j.target)}
	}
	return slices.Concat(
		[]string{j.name, j.dataName(), fmt.Sprintf("%.3f s", ours.time.Seconds())}, against,
		[]string{humanize.IBytes(ours.peak), humanize.IBytes(bound), strings.Join(misses, ", ")},
	)
}

func printRow(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
