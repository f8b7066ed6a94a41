package migrate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// A router is what an applier needs to decide where a command goes.
type router struct {
	// whole is set if every key of the stream goes to one server under its own name, and that has no others.
	whole bool
	// picksAll is set if every key of the stream is selected.
	picksAll bool
	rules    []rule // by the ID of a command
	keys     [][]byte
}

func (s *session) newRouter(f *feed) router {
	r := router{picksAll: s.Selection.IsZero() && !f.source.InCluster(), rules: make([]rule, s.table.Len())}
	r.whole = s.picksEveryName() && !f.source.InCluster() && !s.hasLedger && s.OnConflict == "" && !s.control.InCluster()
	for id := range r.rules {
		r.rules[id] = rules[s.table.ByID(id).Name]
	}
	return r
}

func (o *Options) picksDB(db int) bool {
	return len(o.Selection.DBs) == 0 || slices.Contains(o.Selection.DBs, db)
}

func (o *Options) picksEveryName() bool {
	byName := o.Selection
	byName.DBs = nil
	return byName.IsZero()
}

func (a *applier) picks(db int, name []byte) bool {
	return a.router.picksAll || a.feed.has(name) && a.Selection.PicksName(db, name)
}

// apply carries out one write of the source.
func (a *applier) apply(args [][]byte) error {
	spec := a.table.Lookup(args)
	switch {
	case spec == nil || !spec.Accepts(len(args)):
		return inexactf("rdbtool does not know this command")
	case spec.Is(command.RunsScript):
		return inexactf("the source sends scripts in place of their writes (lua-replicate-commands no)")
	case len(a.source.Renames()) > 0:
		args = replica.WithStandardName(a.table, spec, args)
	}
	if !spec.HasKeys() {
		return a.applyToServer(spec, args)
	}
	if picked, err := a.writesPicked(spec, args); !picked {
		return err
	}
	// An expiry is a delete, and PFCOUNT only caches its result.
	if a.fenced.Load() && !spec.Deletes() && spec.Name != "HDEL" && spec.Name != "PFCOUNT" {
		return a.stillWritten(args)
	}
	if spec.ReachesUnnamed(args) && !a.router.whole {
		return errUnnamed
	}
	if fit := a.router.rules[spec.ID]; fit != nil && (len(args) != 3 || spec.Name != "SET") {
		return fit(&a.fitter, args)
	}
	return a.placeKnown(spec, args)
}

var errUnnamed = inexactf("it can reach keys that it does not name, and the target does not hold just the source's")

func (a *applier) stillWritten(args [][]byte) error {
	return haltError{fmt.Errorf("%w: it has run %s during the cut-over", ErrStillWritten, describe(args))}
}

// destinationDB returns the database in which a command's last key is written.
func (a *applier) destinationDB(spec *command.Spec, args [][]byte) int {
	if db, leaves := spec.Destination(args); leaves {
		return db
	}
	return a.at.DB
}

// writesPicked reports whether a command may write to a selected key.
func (a *applier) writesPicked(spec *command.Spec, args [][]byte) (bool, error) {
	if a.router.picksAll {
		return true, nil
	}
	keys := spec.AppendKeys(a.router.keys[:0], args)
	a.router.keys = keys
	if len(keys) == 0 {
		return false, errUnknownForm
	}
	switch last := keys[len(keys)-1]; {
	case spec.Name == "MOVE":
		return a.picks(a.at.DB, last) || a.picks(a.destinationDB(spec, args), last), nil
	case spec.Is(command.KeepsSources) && spec.Is(command.IntoLast):
		return a.picks(a.destinationDB(spec, args), last), nil
	case spec.Is(command.KeepsSources):
		keys = keys[:1]
	}
	return slices.ContainsFunc(keys, func(name []byte) bool { return a.picks(a.at.DB, name) }), nil
}

// argumentsPerKey has the commands that do the same to each of their keys.
var argumentsPerKey = map[string]int{"DEL": 1, "UNLINK": 1, "MSET": 2, "JSON.MSET": 3, "TS.MADD": 3}

// place adds a fitted command to the batch.
func (a *applier) place(args ...[]byte) error { return a.placeKnown(a.table.Lookup(args), args) }

func (a *applier) placeKnown(spec *command.Spec, args [][]byte) error {
	keys := spec.AppendKeys(a.router.keys[:0], args)
	a.router.keys = keys
	if len(keys) > 1 && !a.router.whole {
		if parts := split(spec, args); parts != nil {
			return a.placeApart(parts)
		}
	}
	lastDB := a.destinationDB(spec, args)
	for i, name := range keys {
		db := a.at.DB
		if i == len(keys)-1 && spec.Name == "COPY" {
			db = lastDB
		}
		switch {
		case isBookkeeping(db, name):
			return errChained
		case a.picks(db, name) && (spec.Name != "MOVE" || a.picks(lastDB, name)):
		case len(keys) == 1 && spec.Name != "MOVE": // a part of a command
			return nil
		default:
			return inexactf("it takes keys both in and out of the selection")
		}
	}
	if err := a.fitter.checkNeed(spec, args); err != nil {
		return err
	}
	if err := a.shortlist(spec, args, keys, lastDB); err != nil {
		return err
	}
	if a.hasLedger {
		var err error
		if args, err = a.rename(spec, args, lastDB); err != nil {
			return err
		}
		return a.addToLane(spec, args, spec.AppendKeys(keys[:0], args))
	}
	for i, name := range keys {
		db := a.at.DB
		if i == len(keys)-1 {
			db = lastDB
		}
		if isNew, err := a.note(db, name); err != nil {
			return err
		} else if isNew && !slices.Contains(a.swapped, db) {
			a.unchecked = append(a.unchecked, key{db, string(name)})
		}
	}
	return a.addToLane(spec, args, keys)
}

// note reports whether the sync has never written the key.
func (a *applier) note(db int, name []byte) (bool, error) {
	hash := hashOf(db, name)
	if !a.seen.add(hash) {
		return false, nil
	}
	isNew, err := a.notedNames.add(hash)
	if isNew {
		a.names.add(a.target.ShardOf(name), hash)
	}
	return isNew, err
}

// keysOfCommand returns each key in its database, for a command that runs in db.
func keysOfCommand(spec *command.Spec, args [][]byte, db int) (keys []key) {
	for _, name := range spec.AppendKeys(nil, args) {
		keys = append(keys, key{db, string(name)})
	}
	if to, leaves := spec.Destination(args); leaves && spec.Name == "MOVE" {
		keys = append(keys, key{to, keys[0].name})
	} else if leaves {
		keys[len(keys)-1].db = to
	}
	return keys
}

func (a *applier) addToLane(spec *command.Spec, args, keys [][]byte) error {
	slot := noSlot
	if a.target.InCluster() {
		if len(keys) == 0 {
			return errUnknownForm
		}
		slot = checksum.Slot(keys[0])
		if slices.ContainsFunc(keys[1:], func(name []byte) bool { return checksum.Slot(name) != slot }) {
			return inexactf("its keys lie in different slots of the target")
		}
	}
	l, err := a.lane(a.Adjustments.DB(a.at.DB), slot)
	switch {
	case err != nil:
	case slot == noSlot && len(args) == 3 && spec.Name == "SET" && len(args[2]) < maxGroupBytes:
		l.set(args[1], args[2])
	default:
		l.write(args)
	}
	return err
}

// split returns a command for each key, if together they do the same.
func split(spec *command.Spec, args [][]byte) (parts [][][]byte) {
	if spec.Name == "SMOVE" && string(args[1]) != string(args[2]) {
		return [][][]byte{{word("SREM"), args[1], args[3]}, {word("SADD"), args[2], args[3]}}
	}
	if size := argumentsPerKey[spec.Name]; size > 0 {
		name := args[0]
		if spec.Name == "MSET" {
			name = setWord
		}
		for part := range slices.Chunk(args[1:], size) {
			parts = append(parts, append([][]byte{name}, part...))
		}
	}
	return parts
}

func (a *applier) placeApart(parts [][][]byte) error {
	for _, part := range parts {
		if err := a.place(part...); err != nil {
			return err
		}
	}
	return nil
}

// rename gives a command the names and databases of the target, and notes its keys for the ledger.
func (a *applier) rename(spec *command.Spec, args [][]byte, lastDB int) ([][]byte, error) {
	indexes, args := spec.KeyIndexes(args), slices.Clone(args)
	for n, i := range indexes {
		dbs := []int{a.at.DB}
		if spec.Name == "MOVE" {
			dbs = append(dbs, lastDB)
		} else if spec.Name == "COPY" && n == 1 {
			dbs[0] = lastDB
		}
		name := a.Adjustments.Name(new([]byte), args[i])
		for _, db := range dbs {
			k, from := key{a.Adjustments.DB(db), string(name)}, originOf(db, args[i])
			if use, used := a.building.keys[k]; used && use.origin != from {
				return nil, errMerged(k)
			} else if isBookkeeping(k.db, k.name) {
				return nil, errReserved
			}
			a.building.keys[k] = keyUse{from, spec.Deletes()}
		}
		args[i] = name
	}
	to := word(strconv.Itoa(a.Adjustments.DB(lastDB)))
	if spec.Name == "MOVE" {
		args[2] = to
	}
	for i := 3; spec.Name == "COPY" && i+1 < len(args); i++ {
		if command.IsAny(args[i], "DB") {
			args[i+1] = to
		}
	}
	return args, nil
}

// applyToServer carries out a write that names no key.
func (a *applier) applyToServer(spec *command.Spec, args [][]byte) error {
	switch {
	case strings.HasPrefix(spec.Name, "SCRIPT "):
		return nil // a cache, which clients fill again
	case spec.Is(command.Flush):
		return a.flushSource(spec, args)
	case a.fenced.Load():
		return a.stillWritten(args)
	case strings.HasPrefix(spec.Name, "FUNCTION "):
		if a.fitter.to.Lacks(spec.Need(args[:2]).Feature) {
			return a.fitter.checkNeed(spec, args[:2])
		}
		return a.changeLibraries(spec, args)
	case spec.Name == "SWAPDB":
		return a.swap(args)
	case spec.Is(command.Module) && !a.picksDB(a.at.DB):
		return nil
	case spec.Is(command.Module) && a.router.whole:
		a.voidComparison()
		for _, arg := range args[1:] { // any of them may be a key
			if _, err := a.note(a.at.DB, arg); err != nil {
				return err
			}
		}
		return a.addToLane(spec, args, nil)
	}
	dropped := replica.DroppedSlots(spec, args)
	if dropped == nil {
		return errUnnamed
	}
	for slot := range live.EachSlot(dropped) {
		if a.feed.hasSlot(slot) {
			return errResharded
		}
	}
	return nil
}

func (a *applier) swap(args [][]byte) error {
	first, second, _ := command.ParseSwap(args) // the server has accepted them
	switch {
	case first == second, !a.picksDB(first) && !a.picksDB(second):
		return nil
	case !a.router.whole || !a.picksDB(first) || !a.picksDB(second):
		return errUnnamed
	}
	other := max(first, second)
	if err := a.target.conns[0].needDatabase(other); err != nil {
		return err
	}
	for _, db := range []int{first, second} {
		if !slices.Contains(a.swapped, db) {
			if err := a.target.setState(swappedPrefix+strconv.Itoa(db), ""); err != nil {
				return err
			}
			a.swapped = append(a.swapped, db)
		}
	}
	if lists := a.shortlists.Load(); lists != nil {
		lists.isVoid.Store(true)
	}
	l, err := a.lane(other, noSlot)
	if err != nil {
		return err
	}
	l.write(args)
	if min(first, second) == 0 {
		for _, name := range a.bookkeeping() {
			l.add("MOVE", name, "0")
		}
	}
	return nil
}
