// Command bench times rdbtool beside the tools of Redis 8.8, on data that the
// server wrote, and prints a Markdown table. It runs from the root of the
// module, as "make bench" does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A bench runs jobs on the data sets of one variant and scale.
type bench struct {
	tool  string
	dir   string // holds a folder for each variant and scale, with a data directory for each data set
	scale float64
	runs  int
	// variant picks the data sets: see [feeder].
	variant  int
	column   string // the heading of its ratios
	lastPeer peerRun
	// onlyWrites is set to stop once the data sets are there.
	onlyWrites bool
}

// A table is a way to measure jobs and to show the results.
type table struct {
	method string
	heads  []string
	sets   []*bench
	row    func(job) ([]string, error)
}

func main() {
	log.SetFlags(0)
	b := bench{column: "Times as fast"}
	flag.StringVar(&b.tool, "tool", "bin/rdbtool", "the `program` to time")
	flag.StringVar(&b.dir, "dir", ".bench", "the `folder` in which data sets are kept between runs")
	flag.Float64Var(&b.scale, "scale", 1, "the size of the data sets, as a multiple of the standard size")
	flag.IntVar(&b.variant, "variant", 0, "1 for the second data sets")
	flag.IntVar(&b.runs, "runs", 3, "report the best of this many runs")
	selection := flag.String("jobs", "", "run the jobs whose \"NAME on DATA\" matches this `regexp`")
	everySet := flag.Bool("every-set", false, "also run on the second data sets, and on those at a hundredth of their size")
	memory := flag.Bool("memory", false, "run the jobs on huge keys, pipes and zstd files, which have no peer")
	grows := flag.Bool("growth", false, "compare the time per key with that on data of ten times the size")
	keys := flag.Bool("keys", false, "time the browser's answers to key presses")
	flag.BoolVar(&b.onlyWrites, "write", false, "only write the data sets that the jobs need")
	callName := flag.String("call", "", "only make this `call` of the library, on the file that follows")
	flag.Parse()

	var err error
	b.dir, err = filepath.Abs(b.dir)
	jobs := allJobs()
	if *keys {
		jobs = keyJobs
	}
	if *memory {
		jobs, b.runs = memoryJobs(), 1
	}
	switch {
	case err != nil:
	case calls[*callName] != nil:
		err = calls[*callName](context.Background(), flag.Arg(0))
	case b.scale < 0.001 || b.runs < 1 || b.variant != 0 && b.variant != 1:
		err = errors.New("-scale must be at least 0.001, -runs at least 1, and -variant 0 or 1")
	case *grows:
		err = b.growthTable().print(jobs, *selection)
	default:
		err = b.raceTable(*everySet).print(jobs, *selection)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) raceTable(everySet bool) table {
	sets := []*bench{b}
	if everySet {
		second, small := *b, *b
		second.variant, second.column = 1, "Second set"
		small.variant, small.column, small.scale, small.runs = 1, "Small set", b.scale/100, 3*b.runs
		sets = append(sets, &second, &small)
	}
	return table{"best of", raceHeads(sets), sets, func(j job) ([]string, error) { return raceRow(sets, j) }}
}

func (b *bench) growthTable() table {
	large := *b
	large.scale *= growth
	return table{"mean of at least", growthHeads, []*bench{b, &large}, func(j job) ([]string, error) { return b.growthRow(&large, j) }}
}

func (t table) print(jobs []job, selection string) error {
	pattern, err := regexp.Compile(selection)
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool { return !pattern.MatchString(j.String()) })
	if len(jobs) == 0 {
		return fmt.Errorf("no job matches %q", selection)
	}
	for _, j := range jobs {
		for _, set := range t.sets {
			for _, data := range j.dataSets() {
				if err := set.prepare(data); err != nil {
					return err
				}
			}
		}
	}
	if t.sets[0].onlyWrites {
		return nil
	}

	fmt.Printf("Scale %g, %s %d, %d cores, %s/%s\n\n", t.sets[0].scale, t.method, t.sets[0].runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	printRow(t.heads)
	fmt.Println("|" + strings.Repeat("---|", len(t.heads)))
	var failures []error
	for _, j := range jobs {
		cells, err := t.row(j)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", j, err))
			continue
		}
		printRow(cells)
	}
	return errors.Join(failures...)
}

func printRow(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
