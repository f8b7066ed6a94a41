package rewrite

import (
	"bytes"
	"os"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/decoded"
	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// This needs no server: each AOF is stored with what its server held after loading it.
func TestReplayEqualsRecordedAnswers(t *testing.T) {
	for _, kind := range testserver.Kinds {
		for seed := range uint64(fixtures.RandomSeeds) {
			fixture := fixtures.Random(kind, seed)
			t.Run(string(fixture), func(t *testing.T) {
				path, answers := fixture.Unzip(t)
				log := aofAt(t, path)
				for name, s := range strategies {
					result := noError(replayAOF(t.Context(), log, &Options{}, s))(t)
					written := noError(os.ReadFile(rdbFor(t, kind, noError(result.Source())(t))))(t)
					want, got := answers.State, decoded.State(t, bytes.NewReader(written))
					if kind == testserver.Redis62 { // which has no command that shows a stream's counters
						want, got = want.WithoutBookkeeping(), got.WithoutBookkeeping()
					}
					requireSameState(t, name, log, want, got)
				}
			})
		}
	}
}
