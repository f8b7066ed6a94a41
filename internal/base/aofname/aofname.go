// Package aofname has the names that a server gives the files of a multi-part AOF.
package aofname

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// Manifest follows the prefix in the name of a manifest.
	Manifest = ".manifest"
	// Unfinished goes before the name of a manifest that a server is writing.
	Unfinished = "temp-"
)

// A Kind is the end of a file's name. Its first letter is the file's type in a manifest.
type Kind string

// The kinds.
const (
	BaseRDB Kind = "base.rdb"
	BaseAOF Kind = "base.aof"
	Incr    Kind = "incr.aof"
)

var fileName = regexp.MustCompile(`(?s)^(.+)\.([1-9][0-9]{0,17})\.(base\.rdb|base\.aof|incr\.aof)$`)

// File returns the name of a base file or an incr file.
func File(prefix string, seq int64, kind Kind) string {
	return fmt.Sprintf("%s.%d.%s", prefix, seq, kind)
}

// Parse is the reverse of File. For any other name, it returns that as the prefix, and no kind.
func Parse(name string) (prefix string, seq int64, kind Kind) {
	m := fileName.FindStringSubmatch(name)
	if m == nil {
		return name, 0, ""
	}
	seq, _ = strconv.ParseInt(m[2], 10, 64) // the pattern admits only numbers that fit
	return m[1], seq, Kind(m[3])
}

// Prefix returns the appendfilename of the AOF that a file or manifest of this name would belong to.
// An AOF that began as a single file has a base file that is named as the prefix alone.
func Prefix(name string) string {
	prefix, isManifest := strings.CutSuffix(name, Manifest)
	if !isManifest {
		prefix, _, _ = Parse(name)
	}
	return prefix
}

// Manifests returns the names of the manifests in a directory. An unfinished one counts only if the finished one is not there.
func Manifests(entries []fs.DirEntry) (found []string) {
	names := map[string]bool{}
	for _, e := range entries {
		names[e.Name()] = !e.IsDir() && strings.HasSuffix(e.Name(), Manifest)
	}
	for _, e := range entries {
		if finished, unfinished := strings.CutPrefix(e.Name(), Unfinished); names[e.Name()] && (!unfinished || !names[finished]) {
			found = append(found, e.Name())
		}
	}
	return found
}

// AreOneAOF reports whether the files of a directory are those of one AOF, or none. Only an incomplete one may lack its manifest.
func AreOneAOF(names []string, incomplete bool) bool {
	if len(names) == 0 || len(names) == 1 && names[0] == Prefix(names[0]) && path.Ext(names[0]) == ".aof" {
		return true
	}
	prefix := Prefix(names[0])
	return (incomplete || slices.Contains(names, prefix+Manifest)) && !slices.ContainsFunc(names, func(name string) bool { return Prefix(name) != prefix })
}
