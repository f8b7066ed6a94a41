// Command testsummary runs "go test" with its arguments, prints what that would, and then says how many
// tests were skipped and why. It exits as "go test" does.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	args := os.Args[1:]
	cmd := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	p := newPrinter(os.Stdout, slices.Contains(args, "-v"))
	p.read(events)
	failed := cmd.Wait() != nil
	if failed {
		p.print("FAIL\n")
	}
	p.summarize()
	if failed {
		os.Exit(max(cmd.ProcessState.ExitCode(), 1))
	}
}

// An event is a line of "go test -json".
type event struct{ Action, Package, Test, Output string }

type printer struct {
	out     io.Writer
	verbose bool
	// held has, by package, the output of the tests that have neither passed nor been skipped.
	held    map[string][]event
	skipped map[string]int // by reason
}

func newPrinter(out io.Writer, verbose bool) *printer {
	return &printer{out, verbose, map[string][]event{}, map[string]int{}}
}

func (p *printer) print(text string) { _, _ = io.WriteString(p.out, text) }

func (p *printer) read(events io.Reader) {
	for lines := bufio.NewReader(events); ; {
		line, err := lines.ReadBytes('\n')
		if e := (event{}); json.Unmarshal(line, &e) == nil {
			p.handle(e)
		} else {
			p.print(string(line))
		}
		if err != nil {
			return
		}
	}
}

func (p *printer) handle(e event) {
	if p.verbose || e.Action == "build-output" {
		p.print(e.Output)
	}
	held := p.held[e.Package]
	switch {
	case e.Action == "output":
		if !strings.HasPrefix(e.Output, "=== ") && e.Output != "PASS\n" {
			p.held[e.Package] = append(held, e)
		}
	case e.Action != "pass" && e.Action != "skip" && e.Action != "fail":
	case e.Test == "":
		// What is left includes the output of a test that panicked or timed out.
		for i := 0; !p.verbose && i < len(held); i++ {
			p.print(held[i].Output)
		}
		delete(p.held, e.Package)
	case e.Action != "fail":
		reason := "no reason is given"
		p.held[e.Package] = slices.DeleteFunc(held, func(line event) bool {
			if line.Test != e.Test {
				return false
			}
			if match := loggedLine.FindStringSubmatch(line.Output); match != nil {
				reason = match[1]
			}
			return true
		})
		if e.Action == "skip" {
			p.skipped[reason]++
		}
	}
}

var loggedLine = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)

func (p *printer) summarize() {
	total, list := 0, ""
	for _, reason := range slices.SortedFunc(maps.Keys(p.skipped), func(a, b string) int {
		return cmp.Or(p.skipped[b]-p.skipped[a], cmp.Compare(a, b))
	}) {
		total += p.skipped[reason]
		list += fmt.Sprintf("%6d  %s\n", p.skipped[reason], reason)
	}
	p.print(fmt.Sprintf("\nSkipped tests: %d\n%s", total, list))
	if total > 0 {
		p.print("To install the servers and run their tests: make servers test\n" +
			"To install Chromium and RQ as well, and run every check: .ci/run\n")
	}
}
