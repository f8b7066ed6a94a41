package keyspace

import (
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// A writeRule says how one kind of command acts on shadows.
type writeRule struct {
	// note sees each written key before the command, whose arguments may still turn out to be wrong.
	note func(*write, *call, *writtenKey)
	// follow gives a shadow the effect that the command had on the real key.
	follow func(*write, *writtenKey, *shadow) error

	// seesChosen is set if follow must also be called for a chosen command.
	seesChosen bool
}

// destination returns which key of the present command gets data from the others, or -1.
func (e *write) destination() int {
	switch {
	case e.command.Is(command.IntoFirst):
		return 0
	case e.command.Is(command.IntoLast) && len(e.keys) > 1:
		return len(e.keys) - 1
	}
	return -1
}

// isWhole reports whether the present command replaces or removes whole keys.
func (e *write) isWhole() bool { return e.command.Is(command.Replaces | command.Removes) }

var onList = writeRule{note: noteList, follow: followList, seesChosen: true}

func byField(note func(*write, *call, *writtenKey)) writeRule {
	return writeRule{note: note, follow: followElements, seesChosen: true}
}

// ruleFor returns a command's rule. One that has none of its own does the same to any value, as INCR, SETBIT and XACK do.
func (t *Table) ruleFor(id int) *writeRule {
	switch row, own := t.ByID(id), &t.functions[id].undo; {
	case own.follow != nil:
		return own
	case row.Is(Module):
		return &writeRule{follow: followModule, seesChosen: true}
	case row.Is(command.Removes):
		return &writeRule{note: noteDelete, follow: followDelete}
	case row.Is(command.Replaces) && row.Is(command.KeepsSources):
		return &writeRule{follow: followStore}
	case row.Is(command.Replaces):
		return &writeRule{note: noteSet, follow: followSet}
	case row.Is(command.TTLOnly):
		return &writeRule{note: noteTTL, follow: followTTL}
	}
	return &writeRule{follow: followByRepeating}
}

// repeat runs a command on a shadow, with the shadows of its sources in place of those. It reports
// false, having changed nothing, if a server would reject it.
func (e *write) repeat(k *writtenKey, s *shadow, command *Command, args [][]byte) (bool, error) {
	db := &e.workDB
	for i := range e.keys {
		var r *record
		switch other := &e.keys[i]; {
		case other != k && !other.source:
		case e.shadowOf(other) != nil:
			if err := e.shadowOf(other).decode(); err != nil {
				return false, err
			}
			r = e.shadowOf(other).current()
		default:
			r = other.real()
		}
		if r != nil {
			db.attach(e.keys[i].name, r)
		}
	}
	err := (&call{ks: e.undo.ks, db: db, args: args}).apply(command)
	result := db.keys.take(k.name)
	for i := range e.keys {
		db.remove(e.keys[i].name)
	}
	e.scratch.clear()
	if _, rejected := errors.AsType[Failure](err); rejected {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch {
	case result == nil:
		s.value = nil
	case s.absent() && !result.expires():
		s.value = result.value
	default:
		s.record = *result
	}
	return true, nil
}

func followByRepeating(e *write, k *writtenKey, s *shadow) error {
	if !s.absent() && s.value.kind() == rdb.TypeList {
		return followUnknown(e, k, s) // It would fail, after a copy of the list.
	}
	e.inheritDoubts(s)
	fits, err := e.repeat(k, s, e.command, e.args)
	if !fits {
		s.suspect(undecidedMisfit)
	}
	return err
}

// followUpkeep is for a command that changes only how a value is stored.
func followUpkeep(e *write, k *writtenKey, s *shadow) error {
	_, err := e.repeat(k, s, e.command, e.args)
	return err
}

func followUnknown(_ *write, _ *writtenKey, s *shadow) error {
	s.suspect(undecidedMisfit)
	return nil
}

// inheritDoubts makes a key undecided if one that it is made from is.
func (e *write) inheritDoubts(s *shadow) {
	for i := range e.keys {
		if from := e.shadowOf(&e.keys[i]); from != nil && e.keys[i].source && from.reason() != "" {
			s.suspect(undecidedDerived)
		}
	}
}

// followStore works the result out again from the shadows of the sources.
func followStore(e *write, k *writtenKey, s *shadow) error {
	s.parted = true
	if e.command.ReachesUnnamed(e.args) {
		s.suspect(undecidedDerived)
		return nil
	}
	readsItself := slices.ContainsFunc(e.keys, func(other writtenKey) bool { return other.source && e.shadowOf(&other) == s })
	fits, err := e.repeat(k, s, e.command, e.args)
	if !fits {
		s.suspect(undecidedDerived)
		return err
	}
	s.expiry = expiry{}
	if !readsItself {
		s.doubt, s.doubts = "", nil
	}
	e.inheritDoubts(s)
	same, err := sameRecord(s.current(), k.real())
	switch {
	case same && s.reason() == "":
		e.setShadow(k, nil)
	case !s.absent() && s.value.kind() == rdb.TypeList:
		s.suspect(undecidedDerived) // Later pops could not be matched to its elements.
	}
	return err
}

func noteRename(e *write, _ *call, _ *writtenKey) {
	e.skipped = e.command.Name != "MOVE" && string(e.args[1]) == string(e.args[2])
}

// followMove hands the shadow of the first key to the second.
func followMove(e *write, k *writtenKey, s *shadow) error {
	from := &e.keys[0]
	if k == from {
		e.carried = s
		e.setShadow(k, nil)
		return nil
	}
	moved := e.carried
	if kept := e.shadowOf(from); moved == nil && kept != nil {
		if err := e.undo.ks.reserve(kept.size()); err != nil {
			return err
		}
		moved = kept.copy()
	}
	if moved != nil && moved.absent() && !s.absent() {
		s.parted = true
		s.suspect(undecidedDerived)
	} else {
		e.setShadow(k, moved)
	}
	return nil
}

// mayBeServersDelete reports whether the command has the form in which a server logs an expiry, or an SPOP of all members.
func (e *write) mayBeServersDelete() bool {
	return e.command.Deletes() && len(e.args) == 2 && !e.typed && mayBeRewritten(e.command, e.args)
}

func noteDelete(e *write, _ *call, k *writtenKey) {
	if s := e.shadowOf(k); s != nil && e.mayBeServersDelete() {
		if members := realValue[*set](k); members != nil {
			k.earlier = members.clone()
		}
	}
}

func followDelete(e *write, k *writtenKey, s *shadow) error {
	runOut := no
	if e.mayBeServersDelete() {
		runOut = e.provesRunOut(k.expiry)
	}
	switch {
	case !k.existed && len(e.keys) > 1:
		s.suspect(undecidedMissed)
		return nil
	case !k.existed: // Valkey logs this after the last field of a hash has expired.
		return nil
	case runOut != no && outlasts(s.expiry, k.expiry):
		s.parted = true
		if runOut == maybe {
			s.suspect(undecidedExpiry)
		}
		return nil
	case runOut != yes && k.earlier != nil && !s.absent():
		if err := s.decode(); err != nil {
			return err
		}
		if left, ok := s.value.(*set); ok {
			for member := range k.earlier.(*set).all() {
				left.remove(member)
			}
			s.suspect(undecidedPop)
			return nil
		}
	}
	e.setShadow(k, nil)
	return nil
}

// setOptions returns those of a SET or MSETEX, and none for any other command.
func (e *write) setOptions(c *call) (o setOptions) {
	switch e.command.Name {
	case "SET":
		_ = o.parse(c, e.args[3:]) // the command itself meets any error
	case "MSETEX":
		_ = o.parse(c, e.args[2+2*len(e.keys):])
	}
	return o
}

func noteSet(e *write, c *call, k *writtenKey) {
	o := e.setOptions(c)
	t := touch{keepsTTL: o.ttl.keep}
	if e.command.Name == "SET" {
		e.skipped = o.nx && k.existed || o.xx && !k.existed
		if o.test.given {
			passes, _ := o.test.passes(realValue[*str](k))
			e.skipped = !passes
		}
		// Only INCREX, which came with Redis 8.8, is logged with a new TTL.
		if t.mayAdd = !e.typed && isLoggedSum(c) && (o.ttl.keep || o.ttl.timed() && !c.ks.Writer.Lacks(release.SumsWithNewTTL)); t.mayAdd {
			t.before = elementOf(realValue[*str](k), nil)
		}
	}
	k.touches = []touch{t}
}

func followSet(e *write, k *writtenKey, s *shadow) error {
	t, actual := k.touches[0], k.real()
	if t.mayAdd {
		if err := s.decode(); err != nil {
			return err
		}
	}
	old, isString := s.value.(*str)
	switch {
	case t.mayAdd && (t.before.present || !k.existed) && (s.doubts[""] != "" || !isString && !s.absent() || t.carriesBadAmount(elementOf(old, nil))):
		s.suspectElement(nil, undecidedIncrement)
		s.parted = true
		if !t.keepsTTL {
			s.expiry = actual.expiry
		}
	case t.keepsTTL && (s.expiry != actual.expiry || s.doubt == undecidedExpiry):
		s.value, s.doubts, s.parted = actual.value.clone(), nil, true
	default:
		e.setShadow(k, nil)
	}
	return nil
}

func noteTTL(e *write, _ *call, k *writtenKey) {
	e.skipped = !k.existed || e.command.Name == "GETEX" && len(e.args) == 2
}

func followTTL(_ *write, k *writtenKey, s *shadow) error {
	s.expiry = k.real().expiry
	return nil
}
