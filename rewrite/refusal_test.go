package rewrite

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// notUnderstood matches the errors of a server that does not know a command's form. Old servers take new options for operands.
var notUnderstood = regexp.MustCompile(`(?i)unknown|syntax|wrong number|payload version|invalid stream ID|argument`)

func TestNeedsAgreeWithServers(t *testing.T) {
	var commands [][]string
	// These two have every command between them.
	for _, kind := range []testserver.Kind{testserver.Redis88, testserver.Valkey9} {
		for reader := aofAt(t, workload.AOF(t, kind, 2, workload.All&^workload.Transactions|workload.VectorSets)).Commands(); ; {
			logged, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			// Only a loading server takes an idempotent XADD with an ID.
			if noError(logged, err)(t).Kind == aof.KindPlain && !bytes.Contains(bytes.ToUpper(logged.Raw), []byte("\nIDMP")) {
				commands = append(commands, strings.Split(string(bytes.Join(logged.Args, []byte("<|>"))), "<|>"))
			}
		}
	}
	table := noError(keyspace.NewTable(nil))(t)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		target, reported := targetOfKind(t, kind), map[string]bool{}
		for i, reply := range testserver.Start(t, kind, testserver.Options{}).Pipeline(commands) {
			args := bytes.Split([]byte(strings.Join(commands[i], "<|>")), []byte("<|>"))
			command := table.Lookup(args)
			// Another error, such as for a missing key, may come before the server has read the options.
			met := release.Of(target).Has(command.Need(args).Feature)
			// A server logs an inexact trim as an exact one with its LIMIT, which it takes only while it loads.
			understood := !notUnderstood.MatchString(reply.Err) || strings.Contains(reply.Err, "LIMIT cannot be used")
			if (met && !understood || !met && reply.Err == "") && !reported[command.Name] {
				reported[command.Name] = true
				t.Errorf("%.30q is taken to need %+v, and the server answers %q", commands[i], command.Need(args), reply.Err)
			}
		}
	})
}

func TestRefusalNamesTheCommand(t *testing.T) {
	summary := noError(Scan(t.Context(), aofOfLines(t, "SET IFNE IFNE\nSET k v IFEQ IFNE\nHPERSIST h FIELDS 1 f"), Options{}))(t)
	for kind, want := range map[testserver.Kind]string{
		testserver.Redis74: "it has no SET with IFEQ (command 2)", testserver.Redis88: "", testserver.Valkey9: "",
	} {
		if got := (access{}).Refusal(summary, targetOfKind(t, kind)); got != want {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}
}
