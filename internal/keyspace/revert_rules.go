package keyspace

import (
	"errors"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// A writeRule says how one kind of command acts on shadows.
type writeRule struct {
	// note sees each written key before the command, whose arguments may still turn out to be wrong.
	note func(*write, *call, *writtenKey)
	// follow gives a shadow the effect that the command had on the real key.
	follow func(*write, *writtenKey, *shadow) error

	// whole commands replace or remove keys, and byField ones name fields or members.
	whole, byField, deletes, ttlOnly bool
	// seesChosen is set if follow must also be called for a chosen command.
	seesChosen bool
	// conditional commands reply with nil, or with no positive number, if they do nothing.
	conditional bool
	// Data flows into the first or the last key. If readsSources is set, the others stay as they are.
	intoFirst, intoLast, readsSources bool
}

// destination returns which of so many keys gets data from the others, or -1.
func (r *writeRule) destination(keys int) int {
	switch {
	case r.intoFirst:
		return 0
	case r.intoLast && keys > 1:
		return keys - 1
	}
	return -1
}

var writeRules = func() map[string]writeRule {
	all := map[string]writeRule{}
	add := func(names string, rule writeRule) {
		for name := range strings.SplitSeq(names, ",") {
			name, conditional := strings.CutSuffix(name, "?")
			rule.conditional = conditional
			all[name] = rule
		}
	}
	// A question mark is for a conditional command.
	add("DEL,UNLINK,GETDEL,DELEX?,DELIFEQ?", writeRule{note: noteDelete, follow: followDelete, whole: true, deletes: true})
	add("SET,SETNX?,SETEX,PSETEX,GETSET,MSET,MSETNX?,MSETEX?", writeRule{note: noteSet, follow: followSet, whole: true})
	add("RESTORE,RESTORE-ASKING", writeRule{note: noteSet, follow: followSet, whole: true, intoFirst: true})
	add("EXPIRE?,PEXPIRE?,EXPIREAT?,PEXPIREAT?,PERSIST?,GETEX", writeRule{note: noteTTL, follow: followTTL, ttlOnly: true})
	add("RENAME,RENAMENX?,MOVE?", writeRule{note: noteRename, follow: followMove, whole: true, intoLast: true})
	add("COPY?", writeRule{follow: followMove, whole: true, intoLast: true, readsSources: true})
	add("SINTERSTORE,SUNIONSTORE,SDIFFSTORE,ZINTERSTORE,ZUNIONSTORE,ZDIFFSTORE,ZRANGESTORE,GEOSEARCHSTORE,BITOP",
		writeRule{follow: followStore, whole: true, intoFirst: true, readsSources: true})
	add("SORT,GEORADIUS,GEORADIUSBYMEMBER", writeRule{follow: followStore, whole: true, intoLast: true, readsSources: true})
	add("PFMERGE", writeRule{follow: followByRepeating, intoFirst: true, readsSources: true})
	add("PFCOUNT,PFDEBUG", writeRule{follow: followUpkeep})

	for names, note := range elementNotes {
		add(names, writeRule{note: note, follow: followElements, byField: true, seesChosen: true, intoLast: names == "SMOVE?"})
	}
	add("LPUSH,RPUSH,LPUSHX?,RPUSHX?,LPOP,RPOP,BLPOP,BRPOP,LMPOP,BLMPOP,LINSERT?,LSET,LREM?,LTRIM",
		writeRule{note: noteList, follow: followList, seesChosen: true})
	add("RPOPLPUSH?,BRPOPLPUSH?,LMOVE?,BLMOVE?", writeRule{note: noteList, follow: followList, seesChosen: true, intoLast: true})
	add("XADD,XTRIM", writeRule{note: noteStream, follow: followAddAndTrim})
	add("XDEL,XDELEX,XACKDEL", writeRule{note: noteStream, follow: followEntryRemoval})
	add("XCLAIM,XGROUP SETID", writeRule{note: noteGroup, follow: followDelivery})
	add("XREADGROUP,XAUTOCLAIM", writeRule{follow: followUnknown})
	add("ARINSERT,ARRING", writeRule{note: noteArray, follow: followArrayInsert})
	add("ARDEL,ARDELRANGE", writeRule{note: noteArray, follow: followArrayRemoval})
	return all
}()

// ruleFor returns a command's rule. One that has none does the same to any value, as INCR, SETBIT and XACK do.
func ruleFor(command *Command) *writeRule {
	rule, found := writeRules[command.Name]
	if !found {
		rule.follow = followByRepeating
	}
	return &rule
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
	err := command.apply(&call{ks: e.undo.ks, db: db, args: args})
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
	if s.expiry = (expiry{}); !readsItself {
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
		if s.parted = true; runOut == maybe {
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
		if s.parted = true; !t.keepsTTL {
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
