package migrate

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

// A fitter writes a command of the source as commands that have the same effect on the target, with held expiry times.
// A server sends only what has worked, so a condition on a whole command was met, and can be left out.
type fitter struct {
	from, to release.Line
	target   rdb.Target
	adapter  *rdb.Adapter
	fields   selection.FieldEditor
	// emit takes each command, which is lent.
	emit func(args ...[]byte) error
}

func (s *session) newFitter(from release.Line, emit func(args ...[]byte) error) fitter {
	adapter := rdb.NewAdapter(rdb.AdaptOptions{Target: s.release, KeepModules: s.KeepModules})
	return fitter{from: from, to: release.Of(s.release), target: s.release, adapter: adapter, emit: emit}
}

func word(text string) []byte { return []byte(text) }

func number(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

func renamed(name string, args [][]byte) [][]byte { return append([][]byte{word(name)}, args[1:]...) }

// A rule fits one command, whose number of arguments is right.
type rule func(f *fitter, args [][]byte) error

var rules = map[string]rule{
	"SET": (*fitter).set, "SETEX": (*fitter).set, "PSETEX": (*fitter).set, "MSETEX": (*fitter).setMany,
	"MSETNX": func(f *fitter, args [][]byte) error { return f.emit(renamed("MSET", args)...) },
	"GETDEL": deleteKey, "DELEX": deleteKey, "DELIFEQ": deleteKey,
	"EXPIRE": (*fitter).expire, "PEXPIRE": (*fitter).expire, "EXPIREAT": (*fitter).expire, "PEXPIREAT": (*fitter).expire,
	"RESTORE": (*fitter).restore, "RESTORE-ASKING": (*fitter).restore,

	"HPEXPIREAT": (*fitter).expireFields, "HSETEX": (*fitter).setFields,
	"HGETDEL": func(f *fitter, args [][]byte) error {
		return f.emit(append([][]byte{word("HDEL"), args[1]}, args[4:]...)...)
	},

	"XADD": (*fitter).add, "XTRIM": (*fitter).trim, "XDELEX": (*fitter).deleteEntries, "XACKDEL": (*fitter).ackAndDelete,
	"XSETID": withoutCounters, "XGROUP CREATE": withoutCounters, "XGROUP SETID": withoutCounters,

	"GEORADIUS": (*fitter).search, "GEORADIUSBYMEMBER": (*fitter).search, "GEOSEARCHSTORE": (*fitter).search,
	"ZRANGESTORE": (*fitter).storeRange,

	// No known server sends these as they are, and each could set a TTL that is not held.
	"GETEX": unexpected, "INCREX": unexpected, "HGETEX": unexpected, "HEXPIRE": unexpected, "HPEXPIRE": unexpected, "HEXPIREAT": unexpected,
}

var errUnknownForm = inexactf("sync does not know this form of the command")

func unexpected(*fitter, [][]byte) error { return errUnknownForm }

func deleteKey(f *fitter, args [][]byte) error { return f.emit(word("DEL"), args[1]) }

// expiry returns the held time for an option such as PXAT and its operand.
func (h hold) expiry(option, operand []byte) ([]byte, error) {
	n, err := command.ParseInt(operand)
	if err != nil {
		return nil, errUnknownForm
	}
	if command.IsAny(option, "EX", "EXAT") {
		n *= 1000
	}
	if command.IsAny(option, "EX", "PX") {
		n += time.Now().UnixMilli()
	}
	held, err := h.apply(n)
	return number(held), err
}

// ttlOptions returns the held expiry time among the options of SET or the like, or nil, and whether they keep the TTL.
func (h hold) ttlOptions(options [][]byte) (expiry []byte, keeps bool, err error) {
	for i := 0; i < len(options) && err == nil; i++ {
		switch option := options[i]; {
		case command.IsAny(option, "NX", "XX", "GET", "FNX", "FXX"):
		case command.IsAny(option, "KEEPTTL"):
			keeps = true
		case command.IsAny(option, "IFEQ", "IFNE", "IFDEQ", "IFDNE"):
			i++
		case command.IsAny(option, "PXAT", "PX", "EXAT", "EX") && i+1 < len(options):
			i++
			expiry, err = h.expiry(option, options[i])
		default:
			err = errUnknownForm
		}
	}
	return expiry, keeps, err
}

func (f *fitter) set(args [][]byte) error {
	args = replica.WithExpiryTime(args, time.Now)
	return f.setPairs(args[1:3], args[3:])
}

func (f *fitter) setMany(args [][]byte) error {
	n, err := command.ParseIntIn(args[1], 1, int64(len(args)-2)/2)
	if err != nil {
		return errUnknownForm
	}
	return f.setPairs(args[2:2+2*n], args[2+2*n:])
}

var setWord, pxatWord, expireWord = word("SET"), word("PXAT"), word("PEXPIREAT")

func (f *fitter) setPairs(pairs, options [][]byte) error {
	expiry, keeps, err := keyHold.ttlOptions(options)
	for ; len(pairs) > 0 && err == nil; pairs = pairs[2:] {
		switch key, value := pairs[0], pairs[1]; {
		case keeps:
			err = f.emit(setWord, key, value, word("KEEPTTL"))
		case expiry != nil && f.to.Has(release.SetWithExpiryTime):
			err = f.emit(setWord, key, value, pxatWord, expiry)
		default:
			if err = f.emit(setWord, key, value); err == nil && expiry != nil {
				err = f.emit(expireWord, key, expiry)
			}
		}
	}
	return err
}

func (f *fitter) expire(args [][]byte) error {
	args, unit := replica.WithExpiryTime(args[:3], time.Now), pxatWord
	if command.IsAny(args[0], "EXPIREAT") {
		unit = word("EXAT")
	}
	expiry, err := keyHold.expiry(unit, args[2])
	if err != nil {
		return err
	}
	return f.emit(expireWord, args[1], expiry)
}

func (f *fitter) restore(args [][]byte) (err error) {
	args = renamed("RESTORE", replica.WithExpiryTime(args, time.Now))
	if string(args[2]) != "0" {
		if args[2], err = keyHold.expiry(pxatWord, args[2]); err != nil {
			return err
		}
	}
	e, _, err := rdb.ParseDump(args[3])
	if err != nil {
		return err
	}
	e.Key = args[1]
	if _, err := f.adapter.Adapt(&e); err != nil {
		return err
	}
	if err := f.adapter.Losses().Err(f.target.String()); err != nil {
		return err
	}
	if err := holdFields(&e, &f.fields); err != nil {
		return err
	}
	if args[3], err = rdb.AppendDump(nil, &e, f.target.Version()); err != nil {
		return err
	}
	return f.emit(args...)
}

// cutList finds a word, a count and so many items of a width among the options of a command. It returns the items and the other options.
func cutList(args [][]byte, name string, width int) (items, options [][]byte, err error) {
	if i := slices.IndexFunc(args, func(arg []byte) bool { return command.IsAny(arg, name) }); i >= 0 && i+1 < len(args) {
		if n, err := command.ParseIntIn(args[i+1], 1, int64((len(args)-i-2)/width)); err == nil {
			end := i + 2 + int(n)*width
			return args[i+2 : end], slices.Concat(args[:i], args[end:]), nil
		}
	}
	return nil, nil, errUnknownForm
}

func (f *fitter) emitFieldExpiry(key, expiry []byte, conditions, fields [][]byte) error {
	return f.emit(slices.Concat([][]byte{word("HPEXPIREAT"), key, expiry}, conditions, [][]byte{word("FIELDS"), number(int64(len(fields)))}, fields)...)
}

// expireFields keeps a condition, which may have been met for some of the fields only.
func (f *fitter) expireFields(args [][]byte) error {
	fields, conditions, err := cutList(args[3:], "FIELDS", 1)
	if err != nil {
		return err
	}
	expiry, err := fieldHold.expiry(pxatWord, args[2])
	if err != nil {
		return err
	}
	return f.emitFieldExpiry(args[1], expiry, conditions, fields)
}

// keepTTLScript is HSETEX KEEPTTL for one field. A held time is small enough for a Lua number.
// HPERSIST changes nothing, but makes the number of writes that of [scriptWrites].
const keepTTLScript = "local at = redis.call('HPEXPIRETIME', KEYS[1], 'FIELDS', 1, ARGV[1])[1] redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) " +
	"if at and at > 0 then redis.call('HPEXPIREAT', KEYS[1], string.format('%.0f', at), 'FIELDS', 1, ARGV[1]) " +
	"else redis.call('HPERSIST', KEYS[1], 'FIELDS', 1, ARGV[1]) end"

func (f *fitter) setFields(args [][]byte) error {
	pairs, options, err := cutList(args[2:], "FIELDS", 2)
	if err != nil {
		return err
	}
	expiry, keeps, err := fieldHold.ttlOptions(options)
	switch key := args[1]; {
	case err != nil:
	case keeps && f.to.Has(release.HashSetWithTTL):
		err = f.emit(append([][]byte{word("HSETEX"), key, word("KEEPTTL"), word("FIELDS"), number(int64(len(pairs) / 2))}, pairs...)...)
	case keeps && f.to.Has(release.FieldTTLs):
		for ; len(pairs) > 0 && err == nil; pairs = pairs[2:] {
			err = f.emit(word("EVAL"), word(keepTTLScript), number(1), key, pairs[0], pairs[1])
		}
	default: // where no field can have a TTL, there is none to keep
		if err = f.emit(append([][]byte{word("HSET"), key}, pairs...)...); err == nil && expiry != nil {
			var fields [][]byte
			for pair := range slices.Chunk(pairs, 2) {
				fields = append(fields, pair[0])
			}
			err = f.emitFieldExpiry(key, expiry, nil, fields)
		}
	}
	return err
}

// search refuses what may find other members at the edge of its area.
func (f *fitter) search(args [][]byte) error {
	if f.from.Has(release.CurrentGeoSearch) != f.to.Has(release.CurrentGeoSearch) {
		return inexactf("%v and %v search an area by different rules", f.from, f.to)
	}
	return f.emit(args...)
}

func (f *fitter) storeRange(args [][]byte) error {
	if f.from.Has(release.SafeRangeStore) && !f.to.Has(release.SafeRangeStore) {
		return inexactf("it can crash %v", f.target)
	}
	return f.emit(args...)
}

// checkNeed fails if the target lacks a command as it is written.
func (f *fitter) checkNeed(spec *command.Spec, args [][]byte) error {
	if need := spec.Need(args); f.to.Lacks(need.Feature) {
		return inexactf("%v lacks %s", f.target, strings.TrimSuffix(spec.Name+" with "+need.Option, " with "))
	}
	return nil
}
