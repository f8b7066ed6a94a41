// Package modulecmd applies the logged writes of the JSON, Bloom and time series modules to their values.
//
// It never guesses. Whenever the effect of a command is in any doubt, it changes nothing and returns
// Unsure, and the command is left to a server. That includes a command that would fail: no module
// logs one, so the module that wrote it was not the one that is known here.
package modulecmd

import (
	"math"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/command"
)

// Unsure says why a command was not applied. Nothing has changed.
type Unsure string

func (u Unsure) Error() string { return string(u) }

// Reasons that any command can have.
const (
	// ErrValue is for [Keys.Find] to return.
	ErrValue Unsure = "its key holds another type, or a version that is not known"
	// ErrSettings is for a command whose effect [Server.Defaults] would decide.
	ErrSettings Unsure = "its effect depends on the module's settings, which no file holds"

	errArguments Unsure = "its arguments are not known to work"
	errMissing   Unsure = "its key is missing"
	errExists    Unsure = "its key exists already"
)

// JSONModule names the module that wrote the JSON commands. In a few cases they have different effects.
type JSONModule string

// The JSON modules. The zero value is an unknown one.
const (
	RedisJSON2 JSONModule = "redisjson-2"
	RedisJSON8 JSONModule = "redisjson-8"
	ValkeyJSON JSONModule = "valkey-json"
)

// Server is what is known of the modules that wrote the commands.
type Server struct {
	JSON JSONModule
	// IsValkey is set if the BF commands may be valkey-bloom's, and IsBeforeRedis8 if the modules are of a release before that.
	IsValkey, IsBeforeRedis8 bool
	// Defaults says that the modules had their standard settings, and NoDefaults, which goes first, that they may
	// have had others. With neither, those are assumed only where no other setting would keep other items or samples.
	Defaults, NoDefaults bool
}

// Keys is the selected database. Nothing that it is given is kept, apart from values.
type Keys interface {
	// Find returns nil for a missing key, and ErrValue for one that cannot be edited.
	Find(key []byte) (module.Editable, error)
	// Changed must be called for a value from Find that is changed.
	Changed(key []byte)
	// Put gives a key a new value. It keeps its TTL if keepTTL is set.
	Put(key []byte, value module.Editable, keepTTL bool)
	Remove(key []byte)
	HasTTL(key []byte) bool
	// Reserve fails if there is no room for so many more bytes.
	Reserve(bytes int64) error
}

// Call is one command being applied.
type Call struct {
	Keys
	Server
	Args [][]byte
	// UsedDefaults is set by a command that has created a key with settings that are only assumed.
	UsedDefaults bool
}

// Commands has the function for each write that can be replayed, by name.
var Commands = map[string]func(*Call) error{
	"JSON.SET": jsonSet, "JSON.MSET": jsonMultiSet, "JSON.MERGE": jsonMerge, "JSON.DEL": jsonDelete, "JSON.FORGET": jsonDelete,
	"JSON.CLEAR": jsonClear, "JSON.TOGGLE": jsonToggle, "JSON.STRAPPEND": jsonStringAppend,
	"JSON.NUMINCRBY": jsonArithmetic(add), "JSON.NUMMULTBY": jsonArithmetic(multiply), "JSON.NUMPOWBY": jsonArithmetic(power),
	"JSON.ARRAPPEND": jsonArrayAppend, "JSON.ARRINSERT": jsonArrayInsert, "JSON.ARRPOP": jsonArrayPop, "JSON.ARRTRIM": jsonArrayTrim,

	"BF.RESERVE": bloomReserve, "BF.ADD": bloomAdd, "BF.MADD": bloomMultiAdd, "BF.INSERT": bloomInsert,
	"BF.LOADCHUNK": loadChunk(module.BloomFromHeader),

	"CF.RESERVE": cuckooReserve, "CF.ADD": cuckooAdd(always), "CF.ADDNX": cuckooAdd(ifAbsent), "CF.INSERT": cuckooInsert(always),
	"CF.INSERTNX": cuckooInsert(ifAbsent), "CF.DEL": cuckooDelete, "CF.COMPACT": cuckooCompact, "CF.LOADCHUNK": loadChunk(module.CuckooFromHeader),

	"CMS.INITBYDIM": sketchByDimensions, "CMS.INITBYPROB": sketchByProbability, "CMS.INCRBY": sketchIncrease, "CMS.MERGE": sketchMerge,

	"TS.CREATE": seriesCreate, "TS.ALTER": seriesAlter, "TS.ADD": seriesAdd, "TS.MADD": seriesMultiAdd,
	"TS.INCRBY": seriesIncrease(1), "TS.DECRBY": seriesIncrease(-1), "TS.DEL": seriesDelete,
}

// find returns the value of a key, which is nil if it is missing.
func find[T module.Editable](c *Call, key []byte) (none T, err error) {
	value, err := c.Find(key)
	if typed, ok := value.(T); ok || value == nil {
		return typed, err
	}
	return none, ErrValue
}

// existing is find for a key that must be there.
func existing[T interface {
	comparable
	module.Editable
}](c *Call, key []byte) (none T, err error) {
	value, err := find[T](c, key)
	if err == nil && value == none {
		return none, errMissing
	}
	return value, err
}

// create gives the command's key, which must be missing, a value.
func create[T module.Editable](c *Call, build func() (T, error)) (value T, err error) {
	if old, err := c.Find(c.Args[1]); old != nil || err != nil {
		return value, errExists
	}
	if value, err = build(); err == nil {
		c.Put(c.Args[1], value, false)
	}
	return value, err
}

// reliance says how a new key depends on settings that its command does not give.
type reliance uint8

const (
	onNothing reliance = iota
	// forLayout is for a key that keeps every item or sample of the AOF, whatever the settings are.
	forLayout
	forData
)

// useDefaults must be called before a key is created.
func (c *Call) useDefaults(r reliance) error {
	switch {
	case r == onNothing || c.Defaults && !c.NoDefaults:
	case r == forData || c.NoDefaults:
		return ErrSettings
	default:
		c.UsedDefaults = true
	}
	return nil
}

// allocate is a module.Allocator.
func (c *Call) allocate(size float64) ([]byte, error) {
	if err := c.Reserve(int64(min(size, 1<<62))); err != nil {
		return nil, err
	}
	return make([]byte, int(size)), nil
}

// arguments reads those of a command from left to right. After one that is missing or wrong, it has failed.
type arguments struct {
	rest   [][]byte
	failed bool
}

// arguments returns those after the key.
func (c *Call) arguments() *arguments { return &arguments{rest: c.Args[2:]} }

func (a *arguments) more() bool { return len(a.rest) > 0 && !a.failed }

func (a *arguments) require(condition bool) { a.failed = a.failed || !condition }

// end requires that all have been read.
func (a *arguments) end() error {
	if a.failed || len(a.rest) > 0 {
		return errArguments
	}
	return nil
}

func (a *arguments) next() (arg []byte) {
	a.require(len(a.rest) > 0)
	if !a.failed {
		arg, a.rest = a.rest[0], a.rest[1:]
	}
	return arg
}

// all takes the rest, of which there must be some.
func (a *arguments) all() (args [][]byte) {
	a.require(len(a.rest) > 0)
	args, a.rest = a.rest, nil
	return args
}

// accept takes the next argument if it is this word.
func (a *arguments) accept(word string) bool {
	found := a.more() && command.IsWord(a.rest[0], word)
	if found {
		a.rest = a.rest[1:]
	}
	return found
}

func (a *arguments) int() int64 {
	n, err := command.ParseInt(a.next())
	a.require(err == nil)
	return n
}

func (a *arguments) uint(least, most int64) uint64 {
	n := a.int()
	a.require(n >= least && n <= most)
	return uint64(n)
}

// float reads a finite number in plain decimal.
func (a *arguments) float() float64 {
	text := string(a.next())
	f, err := strconv.ParseFloat(text, 64)
	a.require(err == nil && strings.Trim(text, "0123456789+-.eE") == "" && !math.IsInf(f, 0))
	return f
}

// fraction reads a number between 0 and 1, and neither of those.
func (a *arguments) fraction() float64 {
	f := a.float()
	a.require(f > 0 && f < 1)
	return f
}

// An option is a word, and what reads the arguments after it.
type option struct {
	word string
	read func()
}

// options reads options in any order, each at most once, up to an argument that is none. It returns their words.
func (a *arguments) options(known ...option) (given map[string]bool) {
	for found := true; found; {
		found = false
		for _, o := range known {
			if !given[o.word] && a.accept(o.word) {
				if given == nil {
					given = map[string]bool{}
				}
				given[o.word], found = true, true
				if o.read != nil {
					o.read()
				}
			}
		}
	}
	return given
}
