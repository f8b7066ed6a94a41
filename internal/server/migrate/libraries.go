package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// libraries changes the function libraries of the target. Each shard of the source has a copy of
// its own, so the state notes which have a library, and the target keeps it while any does.
type libraries struct {
	*session
	target *target
	// send runs a command on a shard of the target, at once or as a part of a batch.
	send func(c *conn, args ...string) error
	// held and codes are the state and each shard's libraries, as they are once all that was sent has run. codes is read at its first use.
	held  state
	codes []map[string]string
}

func (s *session) openLibraries(t *target) (*libraries, error) {
	held, err := t.readState()
	return &libraries{session: s, target: t, held: held, send: func(c *conn, args ...string) error {
		_, err := c.do(0, args...)
		return err
	}}, err
}

func (l *libraries) readCodes() error {
	for _, c := range l.target.conns[len(l.codes):] {
		codes, err := c.libraries()
		if err != nil {
			return err
		}
		l.codes = append(l.codes, codes)
	}
	return nil
}

// holders returns the fields of the state that say that a shard has the library.
func (st state) holders(name string) []string {
	return slices.DeleteFunc(st.fields(libraryPrefix), func(field string) bool { return !strings.HasSuffix(field, ":"+name) })
}

func libraryField(shard, name string) string { return libraryPrefix + shard + ":" + name }

// foreign tells of a library of that name that the sync has not loaded: whether each shard has this very code, and whether any has other code.
func (l *libraries) foreign(name, code string) (same, differs bool, err error) {
	if err := l.readCodes(); err != nil || len(l.held.holders(name)) > 0 {
		return false, false, err
	}
	same = true
	for _, codes := range l.codes {
		held, has := codes[name]
		same, differs = same && held == code, differs || has && held != code
	}
	return same, differs, nil
}

// libraries returns the code of each by its name.
func (c *conn) libraries() (map[string]string, error) {
	list, err := c.do(0, "FUNCTION", "LIST", "WITHCODE")
	return list.Libraries(), err
}

func errLibraryDiffers(name string) error {
	return fault.Dataf("the shards of the source hold different versions of the function library %.120q; load one on all of them", name)
}

// compareLibraries fails if a shard of the source has other code for a library than the sync has left on the target.
func (s *session) compareLibraries(conns sourceConns) error {
	st, err := s.control.readState()
	if err != nil || len(conns) == 1 && !s.writes.inDoubt() || len(st.fields(libraryPrefix)) == 0 {
		return err
	}
	loaded, err := s.control.conns[0].libraries()
	for i := 0; i < len(conns) && err == nil; i++ {
		var codes map[string]string
		codes, err = conns[i].libraries()
		for name, code := range codes {
			switch {
			case len(st.holders(name)) == 0 || loaded[name] == code:
			case len(conns) == 1:
				return fmt.Errorf("%w: the function library %.120q is not as on the source", ErrOtherWriter, name)
			default:
				return errLibraryDiffers(name)
			}
		}
	}
	return err
}

// admit reports whether a library is to be loaded. It writes nothing.
func (l *libraries) admit(code string, inCopy bool) (bool, error) {
	name := string(funclib.Name([]byte(code)))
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

func (l *libraries) load(shard, code string, inCopy bool) error {
	if admitted, err := l.admit(code, inCopy); !admitted {
		return err
	}
	name := string(funclib.Name([]byte(code)))
	l.held[libraryField(shard, name)] = ""
	err := l.send(l.target.connOf(StateKey), "HSET", StateKey, libraryField(shard, name), "")
	for i := 0; i < len(l.codes) && err == nil; i++ {
		l.codes[i][name] = code
		err = l.send(l.target.conns[i], "FUNCTION", "LOAD", "REPLACE", code)
	}
	return err
}

// remove takes the libraries whose fields in the state are picked.
func (l *libraries) remove(picks func(field string) bool) error {
	for _, field := range l.held.fields(libraryPrefix) {
		if !picks(field) {
			continue
		}
		delete(l.held, field)
		name, err := field[strings.LastIndex(field, ":")+1:], l.readCodes()
		for i := 0; i < len(l.codes) && err == nil; i++ {
			if _, has := l.codes[i][name]; has && len(l.held.holders(name)) == 0 {
				delete(l.codes[i], name)
				err = l.send(l.target.conns[i], "FUNCTION", "DELETE", name)
			}
		}
		if err == nil {
			err = l.send(l.target.connOf(StateKey), "HDEL", StateKey, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// apply carries out a FUNCTION command of a shard of the source.
func (l *libraries) apply(shard string, spec *command.Spec, args [][]byte) error {
	last := args[len(args)-1]
	isShards := func(field string) bool { return strings.HasPrefix(field, libraryField(shard, "")) }
	switch spec.Name {
	case "FUNCTION LOAD":
		return l.load(shard, string(last), false)
	case "FUNCTION DELETE":
		return l.remove(func(field string) bool { return field == libraryField(shard, string(last)) })
	case "FUNCTION FLUSH":
		return l.remove(isShards)
	}
	codes, err := rdb.ParseFunctionDump(args[2])
	if err == nil && command.IsWord(last, "FLUSH") {
		err = l.remove(isShards)
	}
	for i := 0; i < len(codes) && err == nil; i++ {
		err = l.load(shard, string(codes[i]), false)
	}
	return err
}

// changeLibraries puts a FUNCTION command in the batch. No transaction of a cluster can hold one, since it is for all shards.
func (a *applier) changeLibraries(spec *command.Spec, args [][]byte) error {
	if a.target.InCluster() {
		return a.outsideBatch(func() error {
			a.changingLibraries.Lock()
			defer a.changingLibraries.Unlock()
			l, err := a.openLibraries(a.target)
			if err != nil {
				return err
			}
			return l.apply(a.feed.id(), spec, args)
		})
	}
	if a.libraries == nil {
		a.changingLibraries.Lock()
		var err error
		if a.libraries, err = a.openLibraries(a.target); err != nil {
			return err
		}
		a.libraries.send = func(_ *conn, args ...string) error {
			l, err := a.lane(0, noSlot)
			if err == nil {
				l.endGroup()
				l.add(args...)
			}
			return err
		}
	}
	return a.libraries.apply(a.feed.id(), spec, args)
}

// releaseLibraries lets other shards change them, once the batch has run or has been dropped.
func (a *applier) releaseLibraries() {
	if a.libraries != nil {
		a.libraries = nil
		a.changingLibraries.Unlock()
	}
}
