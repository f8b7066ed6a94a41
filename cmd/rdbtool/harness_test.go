package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// asProgram makes the test binary act as rdbtool, for tests that need a real process.
const asProgram = "RDBTOOL_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	testserver.KeepFromAWS()
	os.Exit(m.Run())
}

// An outcome is what one run of the program gave.
type outcome struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

// rdbtool runs the program inside the test's process.
func rdbtool(t *testing.T, args ...string) outcome {
	t.Helper()
	return rdbtoolWith(t, strings.NewReader(""), args...)
}

func rdbtoolWith(t *testing.T, stdin io.Reader, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), args, stdin, &stdout, &stderr)
	return outcome{t, args, code, stdout.String(), stderr.String()}
}

// exits ends the test unless the run had this exit code.
func (o outcome) exits(code int) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("rdbtool %q exited %d, want %d\nstdout: %.2000s\nstderr: %s", o.args, o.code, code, o.stdout, o.stderr)
	}
	return o
}

// prints requires each of the texts on standard output.
func (o outcome) prints(texts ...string) outcome {
	o.t.Helper()
	return o.holds("standard output", o.stdout, texts)
}

// says requires each of the texts on standard error.
func (o outcome) says(texts ...string) outcome {
	o.t.Helper()
	return o.holds("standard error", o.stderr, texts)
}

func (o outcome) holds(name, stream string, texts []string) outcome {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(stream, text) {
			o.t.Errorf("rdbtool %q: %s lacks %q:\n%.2000s", o.args, name, text, stream)
		}
	}
	return o
}

// scratch returns a path in a new, empty directory.
func scratch(t *testing.T, name string) string {
	t.Helper()
	return t.TempDir() + string(filepath.Separator) + name
}

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// writeAOF writes an AOF of commands whose words are parted by spaces.
func writeAOF(t *testing.T, commands ...string) string {
	t.Helper()
	var log []byte
	for _, command := range commands {
		log = aof.AppendCommand(log, strings.Split(command, " ")...)
	}
	return writeFile(t, scratch(t, "appendonly.aof"), log)
}

// wantNothingBeside fails if the directory of path holds anything, such as a temporary file.
func wantNothingBeside(t *testing.T, path string) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(filepath.Clean(path))); err != nil || len(entries) > 0 {
		t.Errorf("a failed run left %v (%v)", entries, err)
	}
}

// shell runs a script in which "$0" is the program.
func shell(t *testing.T, script string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	succeed(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-c", script, self}, args...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	return cmd
}
