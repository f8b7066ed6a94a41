package keyspace

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

// Failure is the error reply of a command that a server would reject.
type Failure = command.Failure

// LateScriptError is the Failure of a script that had already written, under the rules of a server
// that logs scripts themselves. It is the one failing command that a server puts in its AOF.
type LateScriptError struct{ Failure }

func (e LateScriptError) Unwrap() error { return e.Failure }

// IsCommandFault reports whether an error from Apply is about that command alone, so that the next
// can be applied. Damage in a stored value is not.
func IsCommandFault(err error) bool {
	return fault.Has[Failure](err) || fault.Has[Unsupported](err) || fault.Has[script.Refusal](err) || errors.Is(err, ErrTooLarge)
}

// Unsupported says why replay cannot do what a server would do with a command.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// ErrUnknown is the refusal of a name that is in no table.
const ErrUnknown Unsupported = "no supported server has this command"

const (
	errWrongType  Failure = "WRONGTYPE the key holds another type"
	errSyntax             = command.ErrSyntax
	errArity      Failure = "ERR wrong number of arguments"
	errNotInteger         = command.ErrNotInteger
	errNotFloat   Failure = "ERR not a valid float"
	errOverflow   Failure = "ERR the result would overflow"
	errOutOfRange         = command.ErrOutOfRange
	errNoSuchKey  Failure = "ERR no such key"
	errTooLong    Failure = "ERR the string would pass 512 MB"
	errExpireTime Failure = "ERR invalid expire time"

	errModule   Unsupported = "it needs a server module"
	errNoReplay Unsupported = "its effect cannot be worked out without a server"
	errRandom   Unsupported = "its effect is random"
)
