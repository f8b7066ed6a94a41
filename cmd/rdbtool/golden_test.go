//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
)

var update = flag.Bool("update", false, "store what the scripts in testdata/golden print as their expected output")

// TestGolden runs the scripts in testdata/golden, whose commands testdata/README.md explains.
// They show a change in any output. That the data is right is for the tests with real servers.
func TestGolden(t *testing.T) {
	testdata := filepath.Dir(fixtures.Demo.Path(t))
	testscript.Run(t, testscript.Params{
		Dir:           filepath.Join(testdata, "golden"),
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TESTDATA", testdata)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"rdbtool":   scriptCommand(0, func(ts *testscript.TestScript, args []string) { transcribe(ts, 0, args) }),
			"exits":     scriptCommand(2, func(ts *testscript.TestScript, args []string) { transcribe(ts, scriptNumber(ts, args[0]), args[2:]) }),
			"fixture":   scriptCommand(2, copyFixture),
			"resp":      scriptCommand(1, encodeAsRESP),
			"truncate":  scriptCommand(2, truncateFile),
			"overwrite": scriptCommand(3, overwriteBytes),
		},
	})
}

func scriptCommand(leastArgs int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("this command takes no ! and at least %d arguments", leastArgs)
		}
		run(ts, args)
	}
}

func scriptNumber(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

// transcribe runs the program, and adds all that it prints to the file "transcript".
// The exit code is in the script, so that -update cannot accept another.
func transcribe(ts *testscript.TestScript, code int, args []string) {
	work, err := filepath.EvalSymlinks(ts.Getenv("WORK"))
	ts.Check(err)
	ts.Check(fixFileDates(work))
	self, err := os.Executable()
	ts.Check(err)
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = work, &stdout, &stderr
	cmd.Env = []string{asProgram + "=1", "TZ=UTC", "TMPDIR=" + ts.Getenv("TMPDIR")}
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		ts.Fatalf("want exit %d, got %v\n%s%s", code, err, &stdout, &stderr)
	}
	text := "$ rdbtool"
	for _, arg := range args {
		text += " " + display.Shell(arg)
	}
	text += "\n" + stdout.String()
	for line := range strings.Lines(stderr.String()) {
		text += "2> " + line
	}
	text = strings.NewReplacer(work, "$WORK", "\r", `\r`).Replace(text)
	file, err := os.OpenFile(filepath.Join(work, "transcript"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	ts.Check(err)
	_, err = fmt.Fprintln(file, text)
	ts.Check(errors.Join(err, file.Close()))
}

// fixFileDates gives all files one date, since reports show it.
func fixFileDates(dir string) error {
	date := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, date, date))
	})
}

func copyFixture(ts *testscript.TestScript, args []string) {
	from, to := filepath.Join(ts.Getenv("TESTDATA"), args[0]), ts.MkAbs(args[1])
	if filepath.Ext(from) == "" {
		ts.Check(os.CopyFS(to, os.DirFS(from)))
		return
	}
	ts.Check(os.WriteFile(to, []byte(ts.ReadFile(from)), 0o600))
}

// encodeAsRESP turns a file with a command on each line into an AOF.
func encodeAsRESP(ts *testscript.TestScript, args []string) {
	var data []byte
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		if words := strings.Fields(line); line[0] == '#' {
			data = append(data, words[0]+"\r\n"...)
		} else {
			data = aof.AppendCommand(data, words...)
		}
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}

func truncateFile(ts *testscript.TestScript, args []string) {
	ts.Check(os.Truncate(ts.MkAbs(args[0]), int64(scriptNumber(ts, args[1]))))
}

func overwriteBytes(ts *testscript.TestScript, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	copy(data[scriptNumber(ts, args[1]):], args[2])
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}
