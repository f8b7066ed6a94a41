package keyspace

import (
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	errLibraryHeader Failure = "ERR the library does not start with #!engine name=library"
	errLibraryExists Failure = "ERR the library exists"
	errNoLibrary     Failure = "ERR no such library"
)

// LoadLibrary adds a copy of a function library from an RDB.
func (ks *Keyspace) LoadLibrary(e *rdb.Entry) error {
	source, err := e.Value.AppendString(nil)
	if err == nil {
		ks.putLibrary(source)
	}
	return err
}

func (ks *Keyspace) putLibrary(source []byte) {
	name := funclib.Name(source)
	if name == nil { // No command can name it, but it must not be lost.
		name = source
	}
	slot, _ := ks.libraries.insert(name)
	*slot = string(source)
}

func (ks *Keyspace) librarySources() (sources []string) {
	for _, source := range ks.libraries.all() {
		sources = append(sources, *source)
	}
	return sources
}

// addLibraries adds all or none. It does not compile them: a server logs only those that it accepted.
func addLibraries(c *call, sources [][]byte, replace bool) error {
	for _, source := range sources {
		switch name := funclib.Name(source); {
		case name == nil:
			return errLibraryHeader
		case !replace && c.ks.libraries.find(name) != nil:
			return errLibraryExists
		}
	}
	for _, source := range sources {
		c.ks.putLibrary(source)
	}
	return nil
}

func functionLoad(c *call) error {
	last := len(c.args) - 1
	for _, option := range c.args[2:last] {
		if !isWord(option, "REPLACE") {
			return errSyntax
		}
	}
	return addLibraries(c, c.args[last:], last > 2)
}

func functionDelete(c *call) error {
	if _, found := c.ks.libraries.remove(c.args[2]); !found {
		return errNoLibrary
	}
	return nil
}

func functionFlush(c *call) error {
	if !command.IsFlushMode(c.args[2:]) {
		return errSyntax
	}
	c.ks.libraries = dict[string]{}
	return nil
}

func functionRestore(c *call) error {
	policy := []byte("APPEND")
	if len(c.args) > 3 {
		policy = c.args[3]
	}
	if len(c.args) > 4 || whichWord(policy, "APPEND", "REPLACE", "FLUSH") < 0 {
		return errSyntax
	}
	sources, err := rdb.ParseFunctionDump(c.args[2])
	if err != nil {
		return payloadError(c.args[2], err)
	}
	kept := c.ks.libraries
	if isWord(policy, "FLUSH") {
		c.ks.libraries = dict[string]{}
	}
	if err = addLibraries(c, sources, isWord(policy, "REPLACE")); err != nil {
		c.ks.libraries = kept
	}
	return err
}
