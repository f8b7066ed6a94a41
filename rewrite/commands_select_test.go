package rewrite

import (
	"bytes"
	"errors"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestSpellerKeepsTheDatabasesOfAReplay(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true})
	server.DoAll([][]string{
		{"SET", "k", "zero"}, {"SELECT", "3"}, {"SET", "k", "three"}, {"RPUSH", "list", "a"}, {"SELECT", "15"}, {"SET", "k", "fifteen"},
	})
	result := noError(Replay(t.Context(), aofAt(t, server.AOFPath()), Options{}))(t)
	var out bytes.Buffer
	speller := NewSpeller(&out, SpellOptions{Target: result.Target})
	if err := errors.Join(visitEntries(noError(result.Source())(t), speller.Encode), speller.Flush()); err != nil {
		t.Fatal(err)
	}
	got := testserver.StateOf(t, testserver.Redis74, scratchFile(t, "compact.aof", out.Bytes()))
	if diff := testserver.Diff(server.State(), got); diff != "" {
		t.Error(diff)
	}
}
