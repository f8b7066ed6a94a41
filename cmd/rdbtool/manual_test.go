//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func inModule(t *testing.T, name string) string {
	t.Helper()
	root, err := testserver.ModuleRoot()
	succeed(t, err)
	return filepath.Join(root, name)
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?) *```")

// shellLines returns the lines of the sh blocks under a heading of a page.
func shellLines(t *testing.T, page, heading string) (lines []string) {
	t.Helper()
	_, section, _ := strings.Cut(string(readFile(t, inModule(t, page))), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(block[1]) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	if len(lines) == 0 {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return lines
}

// runLine runs a line of the manual in dir. It must succeed, or exit 1 if its comment says so.
func runLine(t *testing.T, dir, prelude, line string) {
	t.Helper()
	cmd := shell(t, `set -o pipefail; rdbtool() { "$0" "$@"; }; `+prelude+"\n"+line)
	cmd.Dir = dir
	out, _ := cmd.CombinedOutput()
	want := 0
	if strings.Contains(line, "# exits 1") {
		want = 1
	}
	if got := cmd.ProcessState.ExitCode(); got != want {
		t.Fatalf("%s\nexits %d:\n%s", line, got, out)
	}
}

func TestExamplesInTheREADME(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeed(t, os.CopyFS(filepath.Join(dir, "testdata", "demo"), os.DirFS(inModule(t, "testdata/demo"))))
	for _, line := range slices.Concat(shellLines(t, "README.md", "A rescue"), shellLines(t, "README.md", "More examples")) {
		runLine(t, dir, "", line)
	}
}

var (
	markdownLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor     = regexp.MustCompile(`[^a-z0-9 _-]`)
	flagName        = regexp.MustCompile(`(?:^|[ \x60])--([a-z][a-z-]*)`)
)

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob(inModule(t, "docs/*.md"))
	succeed(t, err)
	return append(pages, inModule(t, "README.md"))
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		for _, link := range markdownLink.FindAllStringSubmatch(string(readFile(t, page)), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			headings := markdownHeading.FindAllStringSubmatch(string(readFile(t, target)), -1)
			if anchor != "" && !slices.ContainsFunc(headings, func(heading []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s: no heading for %s", page, link[0])
			}
		}
	}
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

func TestFlagsInExamplesExist(t *testing.T) {
	t.Parallel()
	root := new(app).rootCommand()
	var lines []string
	eachCommand(root, func(cmd *cobra.Command) {
		if cmd.Example == "" {
			t.Errorf("the help of %q has no example", cmd.CommandPath())
		}
		lines = append(lines, strings.Split(cmd.Example, "\n")...)
	})
	for _, page := range manualPages(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(string(readFile(t, page)), -1) {
			lines = append(lines, strings.Split(block[1], "\n")...)
		}
	}
	for _, line := range lines {
		for part := range strings.SplitSeq(line, "|") {
			rest, isOurs := strings.CutPrefix(strings.TrimSpace(part), "rdbtool ")
			cmd, _, err := root.Find(strings.Fields(rest))
			if !isOurs || cmd == root && err == nil {
				continue
			}
			succeed(t, err)
			for _, flag := range flagName.FindAllStringSubmatch(rest, -1) {
				if cmd.Flags().Lookup(flag[1]) == nil && flag[1] != "help" {
					t.Errorf("no flag --%s in: %s", flag[1], line)
				}
			}
		}
	}
}
