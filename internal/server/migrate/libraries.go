package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// libraries changes the function libraries of the target for one shard of the source. Each shard has a copy of
// its own, so the state notes which have a library, and the target keeps it while any does.
type libraries struct {
	*session
	target *target
	shard  string
}

// holders returns the fields of the state that say that a shard has the library.
func (st state) holders(name string) []string {
	return slices.DeleteFunc(st.fields(libraryPrefix), func(field string) bool { return !strings.HasSuffix(field, ":"+name) })
}

func (l libraries) field(name string) string { return libraryPrefix + l.shard + ":" + name }

// foreign tells of a library of that name that the sync has not loaded: whether each shard has this very code, and whether any has other code.
func (l libraries) foreign(name, code string) (same, differs bool, err error) {
	st, err := l.target.readState()
	if err != nil || len(st.holders(name)) > 0 {
		return false, false, err
	}
	same = true
	for _, c := range l.target.conns {
		codes, err := c.libraries()
		if err != nil {
			return false, false, err
		}
		held, has := codes[name]
		same, differs = same && held == code, differs || has && held != code
	}
	return same, differs, nil
}

// libraries returns the code of each by its name.
func (c *conn) libraries() (map[string]string, error) {
	list, err := c.do(0, "FUNCTION", "LIST", "WITHCODE")
	codes := map[string]string{}
	for _, item := range list.Items {
		codes[string(item.Field("library_name").Text)] = string(item.Field("library_code").Text)
	}
	return codes, err
}

func errLibraryDiffers(name string) error {
	return fault.Dataf("the shards of the source hold different versions of the function library %.120q; load one on all of them", name)
}

// compareLibraries fails if a shard of the source has other code for a library than the sync has left on the target.
func (s *session) compareLibraries(conns sourceConns) error {
	st, err := s.control.readState()
	if err != nil || len(conns) == 1 || len(st.fields(libraryPrefix)) == 0 {
		return err
	}
	loaded, err := s.control.conns[0].libraries()
	for i := 0; i < len(conns) && err == nil; i++ {
		var codes map[string]string
		codes, err = conns[i].libraries()
		for name, code := range codes {
			if len(st.holders(name)) > 0 && loaded[name] != code {
				return errLibraryDiffers(name)
			}
		}
	}
	return err
}

// admit reports whether a library is to be loaded. It writes nothing.
func (l libraries) admit(code string, inCopy bool) (bool, error) {
	name := string(rdb.LibraryName([]byte(code)))
	switch same, differs, err := l.foreign(name, code); {
	case err != nil || same:
		return false, err
	case !differs || l.OnConflict == restore.Replace:
		return true, nil
	case l.OnConflict == restore.Skip && inCopy:
		return false, nil
	}
	return false, fmt.Errorf("the source has the function library %.120q, and %w", name, ErrConflict)
}

func (l libraries) load(code string, inCopy bool) error {
	if admitted, err := l.admit(code, inCopy); !admitted {
		return err
	}
	if err := l.target.setState(l.field(string(rdb.LibraryName([]byte(code)))), ""); err != nil {
		return err
	}
	for _, c := range l.target.conns {
		if _, err := c.do(0, "FUNCTION", "LOAD", "REPLACE", code); err != nil {
			return err
		}
	}
	return nil
}

// remove takes the libraries whose fields in the state are picked.
func (l libraries) remove(picks func(field string) bool) error {
	st, err := l.target.readState()
	if err != nil {
		return err
	}
	for _, field := range st.fields(libraryPrefix) {
		if !picks(field) {
			continue
		}
		delete(st, field)
		if name := field[strings.LastIndex(field, ":")+1:]; len(st.holders(name)) == 0 {
			for _, c := range l.target.conns {
				if _, err := c.do(0, "FUNCTION", "DELETE", name); err != nil && !strings.Contains(err.Error(), "not found") {
					return err
				}
			}
		}
		if err := l.target.unsetState(field); err != nil {
			return err
		}
	}
	return nil
}

func (l libraries) removeAll() error {
	return l.remove(func(field string) bool { return strings.HasPrefix(field, l.field("")) })
}

// apply carries out a FUNCTION command of the source.
func (l libraries) apply(spec *command.Spec, args [][]byte) error {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	last := args[len(args)-1]
	switch spec.Name {
	case "FUNCTION LOAD":
		return l.load(string(last), false)
	case "FUNCTION DELETE":
		return l.remove(func(field string) bool { return field == l.field(string(last)) })
	case "FUNCTION FLUSH":
		return l.removeAll()
	}
	codes, err := rdb.ParseFunctionDump(args[2])
	if err == nil && command.IsWord(last, "FLUSH") {
		err = l.removeAll()
	}
	for i := 0; i < len(codes) && err == nil; i++ {
		err = l.load(string(codes[i]), false)
	}
	return err
}
