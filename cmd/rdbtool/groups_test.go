package main

import (
	"path/filepath"
	"testing"
)

func TestANewUsersSlipsSayWhatWasMeant(t *testing.T) {
	t.Parallel()
	for word, meant := range map[string]string{"repair": "aof repair", "undo": "aof repair", "log": "aof log", "inspct": "inspect"} {
		rdbtool(t, word, "x").exits(2).says("did you mean " + meant + "?")
	}
	rdbtool(t, "inspect", "no-such-file:6379").exits(2).says("redis://no-such-file:6379")
	path, packed := writeAOF(t, "SET a 1"), scratch(t, "db.rdb.zst")
	rdbtool(t, "convert", path, path, "--on-conflict", "fail", "-o", packed).exits(1).says(`"a"`)
	rdbtool(t, "convert", path, "-o", packed).exits(0)
	rdbtool(t, "inspect", filepath.Dir(packed)).exits(1).says("compressed files", "db.rdb.zst")
}
