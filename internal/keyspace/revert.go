package keyspace

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

// Taking back a write must not change what the commands after it did. So every command runs as it really
// ran, and a key that a chosen one writes gets a shadow: what it would hold without them. A chosen command
// leaves the shadow alone, and any other has the effect on it that it had on the real key.

// writeUndo takes back chosen commands, and keeps the effect that all others really had.
type writeUndo struct {
	undo    *Undo
	chooser *chooser
	// rules has the rule of each command, by its ID.
	rules []*writeRule
	// shadows follows a database through SWAPDB. It is empty until a command is chosen.
	shadows map[*database]*shadowTable
	// workDB is where commands run on shadows. It is empty between them.
	workDB     database
	scratch    scratch
	present    write
	clearedTTL clearedTTL
	// refusal is shared by all partitions.
	refusal *writeRefusal
	marks   writeMarks
}

// A writeRefusal is that of the first command which cannot be taken back. The zero value is none.
type writeRefusal struct {
	order int64
	err   error
}

func newWriteUndo(u *Undo) *writeUndo {
	w := &writeUndo{undo: u, chooser: newChooser(u), shadows: map[*database]*shadowTable{}, refusal: new(writeRefusal)}
	w.marks = writeMarks{byKey: map[marker.Subject][]int64{}, byNumber: map[int64][]marker.Subject{}, widening: map[marker.Subject]widenedKey{}}
	w.workDB.keys = &keyTable{scratch: &w.scratch}
	for id := range u.ks.table.Len() {
		w.rules = append(w.rules, u.ks.table.ruleFor(id))
	}
	return w
}

// A write is the command being applied.
type write struct {
	*writeUndo
	command *Command
	rule    *writeRule
	args    [][]byte
	// typed is set inside a script, where commands are as a client gave them and not as a server logs them.
	typed bool
	keys  []writtenKey
	// skipped is set if a condition of the command did not hold.
	skipped bool
	// carried and element are what the command takes from its first key to its second.
	carried *shadow
	element listNode
}

// A writtenKey is a key of the present command, with what the real one was like before it.
type writtenKey struct {
	db   *database
	name []byte
	// source is set if the command only reads the key.
	source bool
	// chosen is set if the command is chosen for this key, or with Fields may be.
	chosen bool
	// idle is set if the command had no effect on the key that is to be taken back.
	idle bool

	existed bool
	expiry  expiry
	length  int
	// touches, places and earlier are noted for the types that need them.
	touches []touch
	places  []int
	earlier object
}

func (k *writtenKey) real() *record { return k.db.find(k.name) }

// realValue returns the value of the real key, or nil if that is not a T.
func realValue[T object](k *writtenKey) T {
	value, _ := valueOf[T](k.real()) // the command itself meets any error
	return value
}

// run takes the place of a command's own apply function, inside scripts too. The keyspace ends as the server's did.
func (w *writeUndo) run(c *call, command *Command) error {
	if command.Is(ReadOnly) || command.Is(RunsScript) {
		return c.apply(command)
	}
	// What a SORT with patterns comes to depends on whether any key at all has a shadow.
	if command.HasKeys() && command.ReachesUnnamed(c.args) {
		if err := c.ks.share.needAll(); err != nil {
			return err
		}
	}
	w.marks.inSpan = w.undo.step.Writes && w.chooser.picks(c, command)
	picked := w.marks.inSpan || w.undo.mayBeEarlierChoice()
	switch {
	case w.undo.step.ByUndo && command.Name == "LTRIM" && w.shadows[c.db].find(c.args[1]) != nil:
		return w.refuse(command, "an earlier undo has rebuilt this list on the server, so no other writes from before that can be taken out of it")
	case !command.HasKeys():
		return w.runKeyless(c, command, w.marks.inSpan)
	case !w.undo.step.Writes && !picked && len(w.shadows) == 0, w.restoresTTL(c, command):
		return c.apply(command)
	}
	e := &w.present
	*e = write{writeUndo: w, command: command, rule: w.rules[command.ID], args: c.args, typed: c.wantsReply, keys: e.keys[:0]}
	shadowed := false
	w.undo.eachKey(c.db, command, c.args, func(db *database, name []byte, _ int) {
		e.keys = append(e.keys, writtenKey{db: db, name: name})
		shadowed = shadowed || w.shadows[db].find(name) != nil
	})
	shadowed = shadowed || command.ReachesUnnamed(c.args) && w.shadows[c.db].len() > 0
	if !picked && !shadowed {
		return c.apply(command)
	}
	if e.meetsMemberTTLs(c) {
		return w.refuse(command, "its key has member TTLs of KeyDB, which an undo of writes cannot follow")
	}
	if err := e.prepare(c, picked, shadowed); err != nil {
		return err
	}
	if err := e.apply(c); err != nil || e.skipped {
		return err
	}
	return e.follow()
}

// prepare notes what the command is about to change, and makes the shadows that need the present values.
func (e *write) prepare(c *call, picked, shadowed bool) error {
	picked = picked && (len(e.chooser.fields) == 0 || e.isWhole() || e.command.Is(command.ByField))
	destination := e.destination()
	for i := range e.keys {
		k := &e.keys[i]
		k.source = e.command.Is(command.KeepsSources) && i != destination
		if r := k.real(); r != nil {
			k.existed, k.expiry = true, r.expiry
		}
		if k.source {
			continue
		}
		if e.rule.note != nil {
			e.rule.note(e, c, k)
		}
		k.chosen = picked && e.mayChoose(k, i == destination)
		if k.chosen && k.existed {
			if err := e.confirm(k); err != nil {
				return err
			}
		}
		if k.chosen && k.existed || shadowed && i == destination {
			if _, err := e.shadowOfReal(k); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayChoose rules out the commands that touch none of the chosen fields, and the DEL of a key that had expired.
func (e *write) mayChoose(k *writtenKey, isDestination bool) bool {
	switch {
	case e.skipped:
		return false
	case len(e.chooser.fields) == 0:
	case e.command.Is(command.ByField):
		return slices.ContainsFunc(k.touches, func(t touch) bool { return e.chooser.hasField(t.name) })
	case !isDestination && !e.chooser.holdsField(k.real()):
		return false
	}
	if e.command.Is(command.Removes) && e.mayBeServersDelete() && e.hasRunOut(k.expiry) != no {
		s := e.shadowOf(k)
		return s != nil && outlasts(s.expiry, k.expiry)
	}
	return true
}

// confirm takes a key out of the choice if it is not wanted, or has been put right already.
func (e *write) confirm(k *writtenKey) (err error) {
	if r := k.real(); r != nil {
		k.chosen, err = e.chooser.wants(k.db, k.name, r)
	} else {
		s := e.shadowOf(k)
		k.chosen = s != nil && len(s.numbers) > 0
	}
	k.chosen = k.chosen && err == nil && !e.undo.wasApplied(k.db, k.name)
	return err
}

// apply runs the command on the real keys. The reply of a conditional one tells whether it did anything.
func (e *write) apply(c *call) error {
	if !e.command.Is(command.Conditional) {
		return c.apply(e.command)
	}
	first := len(c.replies)
	c.wantsReply = true
	err := c.apply(e.command)
	if err == nil {
		r := c.replies[first]
		e.skipped = e.skipped || r.kind == script.NilReply || r.kind == script.IntReply && r.n <= 0
		e.element = listNode{value: r.text, kept: true}
	}
	c.wantsReply = e.typed
	if !e.typed {
		c.replies = c.replies[:first]
	}
	return err
}

// follow gives the shadows the effect of the command, apart from what is chosen.
func (e *write) follow() error {
	for i := range e.keys {
		k := &e.keys[i]
		k.idle = !k.existed && k.real() == nil
		if k.chosen && !k.existed {
			if err := e.confirm(k); err != nil {
				return err
			}
			if k.chosen && e.shadowOf(k) == nil {
				e.setShadow(k, &shadow{})
			}
		}
		if !k.chosen || len(e.chooser.fields) > 0 {
			e.age(k)
		}
	}
	for i := range e.keys {
		if err := e.followKey(&e.keys[i]); err != nil {
			return err
		}
	}
	reverted := false
	for i := range e.keys {
		k := &e.keys[i]
		s := e.shadowOf(k)
		if s != nil && k.chosen && !k.idle {
			reverted, s.parted = true, s.parted || e.isWhole()
			s.noteNumber(e.undo.step.Number)
		}
		if s != nil && s.absent() && k.real() == nil {
			e.setShadow(k, nil)
		}
	}
	if reverted && e.marks.inSpan {
		e.undo.Reverted++
	}
	return nil
}

func (e *write) followKey(k *writtenKey) error {
	s := e.shadowOf(k)
	switch {
	case s == nil || k.source:
		return nil
	case k.chosen && e.isWhole() && len(e.chooser.fields) > 0:
		return e.followWithoutFields(k, s)
	case k.chosen && !e.rule.seesChosen:
		return nil
	case !e.isWhole() && !e.command.Is(command.TTLOnly):
		if err := s.decode(); err != nil {
			return err
		}
	}
	return e.rule.follow(e, k, s)
}

// runKeyless applies a command that takes whole databases or cluster slots, or works on scripts and functions.
func (w *writeUndo) runKeyless(c *call, command *Command, picked bool) error {
	_, _, swaps := command.Swaps(c.args)
	flushes, dropsSlots := command.Flushes(c.args), command.ReachesUnnamed(c.args)
	switch {
	case picked && flushes:
		return w.refuse(command, "it is among the chosen writes: undo it as a flush, or narrow the choice by time or by command")
	case picked && (swaps || dropsSlots || strings.HasPrefix(command.Name, "FUNCTION") && w.chooser.takesAllKeys()):
		return w.refuse(command, errCannotRevert)
	case flushes:
		for db, table := range w.shadows {
			if db == c.db || command.Name == "FLUSHALL" {
				table.flush(db)
			}
		}
		return w.undo.flush(c, command.Name == "FLUSHALL")
	case dropsSlots:
		defer w.forgetDropped()()
	}
	return c.apply(command)
}

const errCannotRevert Unsupported = "it is among the chosen writes and cannot be taken back: narrow the choice by time or by command"

// refuse stops the undo. If the caller goes on without the command, finish refuses again.
func (w *writeUndo) refuse(command *Command, reason Unsupported) error {
	if step := w.undo.step; w.refusal.err == nil || step.Order < w.refusal.order {
		*w.refusal = writeRefusal{step.Order, fault.Data(fmt.Errorf("command %d, %s: %w", step.Number, command.Name, reason))}
	}
	return reason
}

// forgetDropped returns a function that drops the shadows of the keys that have gone since the call.
func (w *writeUndo) forgetDropped() func() {
	var existing []writtenKey
	for db, table := range w.shadows {
		for name := range table.recent {
			if db.keys.has([]byte(name)) {
				existing = append(existing, writtenKey{db: db, name: []byte(name)})
			}
		}
	}
	return func() {
		for i := range existing {
			if k := &existing[i]; !k.db.keys.has(k.name) {
				w.setShadow(k, nil)
			}
		}
	}
}

// A revertedKey is one that chosen writes changed.
type revertedKey struct {
	name []byte
	// result is what the key holds without them, or nil. It lasts, and shares no memory with the keyspace.
	result *record
	// outcome is Reverted, or else KeptOld or KeptNew where the policy had to decide.
	outcome Outcome
	// undecided says why the rule cannot decide, whatever the policy.
	undecided string
	// numbers has those of the chosen commands that wrote the key.
	numbers []int64
}

// finish returns, after the last command, the keys of a database that the undo changes or cannot decide.
func (w *writeUndo) finish(db *database) ([]revertedKey, error) {
	if w.refusal.err != nil && w.undo.isLead() {
		return nil, w.refusal.err
	}
	var keys []revertedKey
	shadows := maps.Collect(w.shadows[db].all())
	for _, name := range slices.Sorted(maps.Keys(shadows)) {
		s := shadows[name]
		k := revertedKey{name: []byte(name), result: s.current(), outcome: Reverted, undecided: s.reason(), numbers: s.numbers}
		actual := db.keys.peek(k.name)
		same, err := sameRecord(k.result, actual)
		switch {
		case err != nil:
			return nil, err
		case same && k.undecided == "", actual == nil && (k.result == nil || w.isPast(k.result.expiry)):
			continue
		case k.undecided == "":
		case w.undo.rules.Policy == PreferOld:
			k.outcome = KeptOld
		default:
			k.outcome, k.result = KeptNew, copyOfRecord(actual)
		}
		keys = append(keys, k)
	}
	w.undo.ks.scratch.clear()
	return keys, nil
}

// size is what the undo adds to the size of the keyspace.
func (w *writeUndo) size() (size int64) {
	for _, table := range w.shadows {
		for name, s := range table.all() {
			size += keyOverhead + int64(len(name)) + s.size()
		}
	}
	return size
}
