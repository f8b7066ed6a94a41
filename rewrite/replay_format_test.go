package rewrite

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

// The older formats cannot hold the payloads as they are, and only the hash among them rules those formats out.
func TestRefusedFormatsLeaveRestoredPayloadsAlone(t *testing.T) {
	server := testserver.Start(t, testserver.Redis72, testserver.Options{})
	server.Do("SADD", "s", "a", "b")
	payload := server.Do("DUMP", "s").Text
	var data []byte
	const sets = 20
	for i := range sets {
		data = testserver.AppendCommand(data, "RESTORE", fmt.Sprint("s", i), "0", payload)
		if i == sets/2 {
			data = append(data, encodeLines("HSET h f v\nHPEXPIREAT h 9000000000000 FIELDS 1 f")...)
		}
	}
	log := noError(aof.NewLog("restores.aof", bytes.NewReader(data), int64(len(data))))(t)
	for name, s := range strategies {
		result, kept := noError(replayAOF(t.Context(), log, &Options{}, s))(t), 0
		err := visitEntries(noError(result.Source())(t), func(e *rdb.Entry) error {
			if e.Value.Encoding() == rdb.Encoding(payload[0]) {
				kept++
			}
			return nil
		})
		if err != nil || kept != sets {
			t.Errorf("%s: %d of %d sets have the server's encoding: %v", name, kept, sets, err)
		}
	}
}
