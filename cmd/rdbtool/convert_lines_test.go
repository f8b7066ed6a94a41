package main

import (
	"fmt"
	"strings"
	"testing"
)

// convert goes by the first megabytes of JSON lines, unless it writes to standard output.
func TestALateLineDecidesTheVersionOrTheError(t *testing.T) {
	var early strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&early, `{"key":"k%d","type":"string","value":"%s"}`+"\n", i, strings.Repeat("x", 1200))
	}
	for late, version := range map[string]string{
		`{"key":"h","type":"hash","value":{"f":1}}`:                                           "REDIS0009",
		`{"key":"s","type":"stream","value":{"entries_added":5}}`:                             "REDIS0010",
		`{"key":"h","type":"hash","value":{"f":1},"field_expires_at_ms":{"f":4102444800000}}`: "REDIS0012",
	} {
		path := writeFile(t, scratch(t, "x.jsonl"), []byte(early.String()+late))
		got := string(readFile(t, converted(t, "x.rdb", path)))
		if !strings.HasPrefix(got, version) || got != rdbtool(t, "convert", path, "-o", "-", "--to", "rdb").exits(0).stdout {
			t.Errorf("%s: the %.9s file is not the %s that a full survey gives", late, got, version)
		}
	}
	dest := scratch(t, "x.rdb")
	rdbtool(t, "convert", writeFile(t, scratch(t, "x.jsonl"), []byte(early.String()+`{"key":"a"}`)), "-o", dest).exits(1).says("line 6001", `no "type"`)
	wantNothingBeside(t, dest)
}
