package keyspace

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// Hashes, sets and sorted sets are followed one field or member at a time.

// An element is the state of a field or a member, or of a string. A score is its bits.
type element struct {
	present bool
	value   []byte
	expiry  expiry
}

func (a element) equals(b element) bool {
	return a.present == b.present && a.expiry == b.expiry && bytes.Equal(a.value, b.value)
}

// elementOf returns a copy of an element. The value may be a nil pointer.
func elementOf(value object, name []byte) (el element) {
	switch v := value.(type) {
	case *str:
		return element{present: v != nil, value: bytes.Clone(v.bytes())}
	case *hash:
		f, found := v.field(name)
		return element{found, bytes.Clone(f.value), expiryAt(f.expiresAt, f.expiresAt != noExpiry)}
	case *set:
		el.present = v.has(name)
	case *zset:
		if score, found := v.score(name); found {
			el = element{present: true, value: make([]byte, scoreSize)}
			writeScore(el.value, score)
		}
	}
	return el
}

func putElement(value object, name []byte, el element) {
	if !el.present {
		value.(named).remove(name)
		return
	}
	switch v := value.(type) {
	case *hash:
		expiresAt := int64(noExpiry)
		if el.expiry.expires() {
			expiresAt = el.expiry.expiresAt()
		}
		v.set(name, el.value, expiresAt)
	case *set:
		v.insert(name)
	case *zset:
		v.set(name, readScore(el.value))
	}
}

// withElements returns the value of a hash, set or sorted set, and nil for any other record.
func withElements(r *record) object {
	if r == nil || r.value == nil {
		return nil
	}
	if kind := r.value.kind(); kind != rdb.TypeHash && kind != rdb.TypeSet && kind != rdb.TypeSortedSet || r.decode() != nil {
		return nil
	}
	return r.value
}

// An action is what a command does to an element.
type action uint8

const (
	// overwrites, setsTTL and deletesByName count even if the real element was like that already.
	overwrites action = iota
	setsTTL
	deletesByName
	// mayOverwrite, maySetTTL and pops count only if it changed.
	mayOverwrite
	maySetTTL
	pops
	// adds is an increment by the amount.
	adds
)

// A touch is an element that the present command names or takes.
type touch struct {
	name, amount []byte
	action       action
	keepsTTL     bool
	// mayAdd is set for a write in the form in which a server logs an increment by its result.
	mayAdd bool
	// conditional is set for an increment that counts only if the real element changed.
	conditional bool
	before      element
}

// sumText matches a number as an increment leaves it.
var sumText = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d{0,16}[1-9])?$`)

// carriesBadAmount reports whether a write that mayAdd could have added to another number than the shadow's.
func (t *touch) carriesBadAmount(old element) bool {
	isNumber := !t.before.present || finiteText.Match(t.before.value)
	return isNumber && (old.present != t.before.present || !bytes.Equal(old.value, t.before.value))
}

// note adds a touch for every step-th name.
func (k *writtenKey) note(t touch, names [][]byte, step int) {
	value := withElements(k.real())
	for i := 0; i < len(names); i += step {
		t.name, t.before = names[i], elementOf(value, names[i])
		k.touches = append(k.touches, t)
	}
}

func noteFields(e *write, c *call, k *writtenKey) {
	k.note(touch{mayAdd: !e.typed && isLoggedFieldSum(c, e.command)}, e.args[2:], 2)
}

func noteFieldIncrement(e *write, _ *call, k *writtenKey) {
	k.note(touch{action: adds}, e.args[2:3], 1)
}

func noteMembers(e *write, _ *call, k *writtenKey) { k.note(touch{}, e.args[2:], 1) }

func noteScoreIncrement(e *write, _ *call, k *writtenKey) {
	k.note(touch{action: adds, amount: e.args[2]}, e.args[3:], 1)
}

func noteRemovalFrom(first int) func(*write, *call, *writtenKey) {
	return func(e *write, _ *call, k *writtenKey) { k.note(touch{action: deletesByName}, e.args[first:], 1) }
}

func noteTimedFields(e *write, c *call, k *writtenKey) {
	var o hsetexOptions
	pairs, _ := parseFields(e.args[2:], 2, o.take)
	sum := !e.typed && isLoggedFieldSum(c, e.command)
	k.note(touch{keepsTTL: o.ttl.keep || sum, mayAdd: sum}, pairs, 2)
}

func noteFieldTTLs(e *write, _ *call, k *writtenKey) {
	t := touch{action: setsTTL}
	var condition expiryCondition
	options := 0
	names, _ := parseFields(e.args[2:], 1, func(args [][]byte) int {
		options++
		if condition.take(args[0]) {
			t.action = maySetTTL
		}
		return 1
	})
	if e.command.Name != "HGETEX" || options > 0 {
		k.note(t, names, 1)
	}
}

func noteSetMove(e *write, _ *call, k *writtenKey) {
	t := touch{}
	if k == &e.keys[0] {
		t.action, e.skipped = pops, bytes.Equal(e.args[1], e.args[2])
	}
	k.note(t, e.args[3:], 1)
}

func noteScores(e *write, _ *call, k *writtenKey) {
	o, rest := parseZaddOptions(e.args[2:])
	width := 2
	if e.command.Name == "GEOADD" {
		width = 3
	}
	if len(rest) < width {
		return
	}
	t := touch{}
	if conditional := o.nx || o.gt || o.lt; o.incr {
		t = touch{action: adds, amount: rest[0], conditional: conditional}
	} else if conditional {
		t.action = mayOverwrite
	}
	k.note(t, rest[width-1:], width)
}

var rangeRemovals = map[string]rangeKind{"ZREMRANGEBYRANK": byRank, "ZREMRANGEBYSCORE": byScore, "ZREMRANGEBYLEX": byLex}

// notePops notes the members that a command may take without naming them.
func notePops(e *write, c *call, k *writtenKey) {
	var names [][]byte
	if s := realValue[*set](k); s != nil && e.command.Name == "SPOP" {
		for member := range s.all() {
			names = append(names, bytes.Clone(member))
		}
	}
	if z := realValue[*zset](k); z != nil {
		var from, to int
		if by, isRange := rangeRemovals[e.command.Name]; isRange {
			_, from, to, _ = c.query(&zsetQuery{by: by}, e.args[1:])
		} else if pop := popOf(e.command, e.args); pop.from == left {
			to = int(min(pop.count, int64(z.len())))
		} else {
			from, to = z.len()-int(min(pop.count, int64(z.len()))), z.len()
		}
		for member := range z.between(from, to) {
			names = append(names, bytes.Clone(member))
		}
	}
	k.note(touch{action: pops}, names, 1)
}

// counts reports whether a touch had an effect, given the real element afterwards.
func (t *touch) counts(after element) bool {
	switch {
	case t.action == deletesByName:
		return true
	case t.action == mayOverwrite, t.action == maySetTTL, t.action == pops, t.conditional:
		return !after.equals(t.before)
	}
	return after.present
}

func followElements(e *write, k *writtenKey, s *shadow) error {
	kind := rdb.TypeSortedSet
	switch e.command.Name[0] {
	case 'H':
		kind = rdb.TypeHash
	case 'S':
		kind = rdb.TypeSet
	}
	actual := withElements(k.real())
	k.idle = true
	for i := range k.touches {
		t := &k.touches[i]
		after, fits := elementOf(actual, t.name), s.open(kind)
		var old element
		if fits {
			old = elementOf(s.value, t.name)
		}
		switch {
		case !t.counts(after):
		case k.chosen && e.chooser.hasField(t.name) && (!e.mayBeFieldExpiry(t) || e.hasRunOut(t.before.expiry) == no || outlasts(old.expiry, t.before.expiry)):
			k.idle = k.idle && !t.before.present && !after.present
		case fits:
			if err := e.followElement(k, s, t, old, after); err != nil {
				return err
			}
		case after.present:
			s.suspect(undecidedMisfit)
		}
	}
	return nil
}

func (e *write) mayBeFieldExpiry(t *touch) bool {
	return e.command.Name == "HDEL" && t.before.expiry.expires() && !e.typed && mayBeRewritten(e.command, e.args)
}

// followElement gives one element of a shadow, which holds old, the effect that left the real one as after.
func (e *write) followElement(k *writtenKey, s *shadow, t *touch, old, after element) error {
	switch runOut := e.oldTTLHasRunOut(old.expiry, t.before.expiry); {
	case old.expiry == after.expiry: // as when a command names a field twice
	case runOut == yes:
		old = element{}
		putElement(s.value, t.name, old)
	case runOut == maybe:
		s.suspectElement(t.name, undecidedOldTTL)
	}
	doubt := s.doubts[string(t.name)]
	switch t.action {
	case adds:
		return e.followIncrement(k, s, t)
	case setsTTL, maySetTTL:
		old.expiry = after.expiry
		putElement(s.value, t.name, old)
		return nil
	case deletesByName, pops:
		doubt = ""
		e.element.kept = old.present
		if runOut := e.provesRunOut(t.before.expiry); old.present && !t.before.present {
			after, doubt = old, undecidedMissed
		} else if old.present && runOut != no && e.mayBeFieldExpiry(t) && outlasts(old.expiry, t.before.expiry) {
			after = old
			if runOut == maybe {
				doubt = undecidedExpiry
			}
		}
	case overwrites, mayOverwrite:
		switch {
		case t.mayAdd && (doubt == undecidedIncrement || t.carriesBadAmount(old)):
			after, doubt = old, undecidedIncrement
		case e.command.Name == "SMOVE" && !e.element.kept && !old.present:
			after, doubt = old, undecidedDerived
		case t.keepsTTL && old.present:
			after.expiry = old.expiry
			if doubt != undecidedOldTTL && doubt != undecidedExpiry {
				doubt = ""
			}
		case t.keepsTTL:
			after.expiry, doubt = expiry{}, ""
		default:
			doubt = ""
		}
	}
	putElement(s.value, t.name, after)
	delete(s.doubts, string(t.name))
	if doubt != "" {
		s.suspectElement(t.name, doubt)
	}
	return nil
}

func (e *write) followIncrement(k *writtenKey, s *shadow, t *touch) error {
	command, args := e.command, e.args
	if t.amount != nil {
		args = [][]byte{[]byte("ZINCRBY"), k.name, t.amount, t.name}
		command = e.undo.ks.table.Lookup(args)
	}
	fits, err := e.repeat(k, s, command, args)
	if !fits {
		s.suspectElement(t.name, undecidedMisfit)
	}
	return err
}

// followWithoutFields follows a chosen command that replaces or removes a key, but leaves the chosen fields as they were.
func (e *write) followWithoutFields(k *writtenKey, s *shadow) (err error) {
	earlier, ttl, numbers := withElements(&s.record), s.expiry, s.numbers
	kept := make([]element, len(e.chooser.fields))
	for i, name := range e.chooser.fields {
		if kept[i] = elementOf(earlier, name); kept[i].present && e.command.Is(command.Removes) {
			putElement(earlier, name, element{})
		}
	}
	if err := e.rule.follow(e, k, s); err != nil {
		return err
	}
	had := slices.ContainsFunc(kept, func(el element) bool { return el.present })
	if k.idle = !had && !e.chooser.holdsField(k.real()); k.idle {
		return nil
	}
	if s, err = e.shadowOfReal(k); err != nil {
		return err
	}
	if len(s.numbers) < len(numbers) {
		s.numbers = numbers
	}
	if had && s.absent() {
		s.expiry = ttl
	}
	if had && !s.open(earlier.kind()) {
		s.value = nil
		s.open(earlier.kind())
		s.suspect(undecidedMisfit)
	}
	if value := withElements(&s.record); value != nil {
		for i, name := range e.chooser.fields {
			putElement(value, name, kept[i])
		}
	}
	return nil
}

// Redis 7.4 logs a float increment of a field with a TTL as an HSET, which clears the TTL, and an HPEXPIREAT
// that sets it again. A clearedTTL is what such an HSET took from the real field and from the shadow's.
type clearedTTL struct {
	number      int64
	key, field  []byte
	actual, old expiry
}

// restoresTTL reports whether a command is the second of such a pair, which it then follows.
func (w *writeUndo) restoresTTL(c *call, command *Command) bool {
	cleared, args := &w.clearedTTL, c.args
	isFirst := command.Name == "HSET" && !c.ks.Writer.Lacks(release.FieldSumsRestoreTTL) && isLoggedFieldSum(c, command)
	isSecond := command.Name == "HPEXPIREAT" && len(args) == 6 && cleared.number == w.undo.step.Number-1 &&
		bytes.Equal(args[1], cleared.key) && bytes.Equal(args[5], cleared.field) && string(args[2]) == strconv.FormatInt(cleared.actual.expiresAt(), 10)
	if !isFirst && !isSecond {
		return false
	}
	k := &writtenKey{db: c.db, name: args[1]}
	var shadowed *hash
	s := w.shadowOf(k)
	if s != nil {
		shadowed, _ = withElements(&s.record).(*hash)
	}
	if isSecond {
		if el := elementOf(shadowed, cleared.field); el.present {
			el.expiry = cleared.old
			putElement(shadowed, cleared.field, el)
		}
	} else if ttl := elementOf(realValue[*hash](k), args[2]).expiry; ttl.expires() {
		*cleared = clearedTTL{w.undo.step.Number, bytes.Clone(args[1]), bytes.Clone(args[2]), ttl, ttl}
		if s != nil {
			cleared.old = elementOf(shadowed, args[2]).expiry
		}
	}
	return isSecond
}
