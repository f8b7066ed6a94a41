package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func TestBlamedFindsTheShardThatAnErrorNames(t *testing.T) {
	one, ten := &Source{Path: "./node1/"}, &Source{Path: "node10"}
	joined := &Source{Path: "both", Shards: []*Source{one, ten}}
	inTen := filepath.Join("node10", "appendonly.aof.1.incr.aof")
	for name, c := range map[string]struct {
		err  error
		want *Source
	}{
		"no error":               {nil, joined},
		"a path only in words":   {errors.New(`"node1": damaged`), joined},
		"a file with no name":    {&aof.TornError{}, joined},
		"another file":           {&Error{"node2", io.EOF}, joined},
		"the path, cleaned":      {&Error{"node1", io.EOF}, one},
		"a name that is longer":  {fault.InFile("node10", io.EOF), ten},
		"a failure to read":      {&fs.PathError{Op: "read", Path: inTen, Err: io.EOF}, ten},
		"damage":                 {&aof.FormatError{File: inTen, Err: io.EOF}, ten},
		"a torn end":             {&aof.TornError{File: inTen}, ten},
		"a command":              {&rewrite.CommandError{Place: rewrite.Place{File: inTen}, Err: io.EOF}, ten},
		"inside another's error": {fmt.Errorf("reading: %w", &Error{"both", &aof.TornError{File: inTen}}), ten},
		"one of several errors":  {errors.Join(io.EOF, fault.Data(&Error{"node1", io.EOF})), one},
	} {
		if got := joined.Blamed(c.err); got != c.want {
			t.Errorf("%s: blamed %q, want %q", name, got.Path, c.want.Path)
		}
	}
}

func TestAnErrorGetsItsPathOnce(t *testing.T) {
	src := &Source{Path: "dump.rdb"}
	damage := &rdb.FormatError{Err: io.ErrUnexpectedEOF}
	want := `"dump.rdb": ` + damage.Error()
	for name, err := range map[string]error{
		"blame":         src.blame(damage),
		"blame twice":   src.blame(src.blame(damage)),
		"InShard":       InShard(src, damage),
		"InShard twice": InShard(src, InShard(src, damage)),
		"both":          InShard(src, src.blame(damage)),
	} {
		if err.Error() != want || !errors.Is(err, damage) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
	if err := InShard(src, nil); err != nil {
		t.Errorf("no error became %v", err)
	}
}
