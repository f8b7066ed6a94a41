package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const sample = `package sample

import "testing"

func TestPasses(t *testing.T) { t.Log("quiet") }
func TestSkips(t *testing.T) {
	for range 2 {
		t.Run("", func(t *testing.T) { t.Log("quiet"); t.Skip("no server") })
	}
}
func TestFails(t *testing.T) { t.Error("wrong answer") }
func TestCrashes(t *testing.T) {
	go panic("crashed")
	select {}
}
`

func TestOnlyFailuresAreShownAndSkipsAreCounted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sample_test.go")
	if err := os.WriteFile(path, []byte(sample), 0o600); err != nil {
		t.Fatal(err)
	}
	events, _ := exec.Command("go", "test", "-json", "-vet=off", path).Output() // It fails, as it should.
	var out strings.Builder
	p := newPrinter(&out, false)
	p.read(bytes.NewReader(events))
	p.summarize()
	for _, want := range []string{
		"--- FAIL: TestFails", "wrong answer", "panic: crashed", "FAIL\tcommand-line-arguments",
		"Skipped tests: 2\n     2  no server\n", "make servers",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "quiet") {
		t.Errorf("the output has that of a test that did not fail:\n%s", &out)
	}
}
