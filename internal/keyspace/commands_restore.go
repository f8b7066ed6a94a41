package keyspace

import (
	"errors"
	"math"

	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	errKeyExists  Failure = "BUSYKEY the key exists"
	errBadPayload Failure = "ERR the payload is damaged"
)

func restore(c *call) (err error) {
	var usage rdb.Entry
	form, replace := inMilliseconds, false
	for args := c.args[4:]; len(args) > 0 && err == nil; args = args[1:] {
		var n int64
		switch {
		case isWord(args[0], "REPLACE"):
			replace = true
		case isWord(args[0], "ABSTTL"):
			form = atMillisecond
		case isWord(args[0], "IDLETIME") && len(args) > 1 && !usage.HasFreq:
			n, err = parseCount(args[1])
			usage.Idle, usage.HasIdle, args = uint64(n), true, args[1:]
		case isWord(args[0], "FREQ") && len(args) > 1 && !usage.HasIdle:
			n, err = parseIntIn(args[1], 0, math.MaxUint8)
			usage.Freq, usage.HasFreq, args = uint8(n), true, args[1:]
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	if !replace && c.db.find(c.args[1]) != nil {
		return errKeyExists
	}
	e, err := parsePayload(c.args[3])
	if err != nil {
		return err
	}
	e.Idle, e.HasIdle, e.Freq, e.HasFreq = usage.Idle, usage.HasIdle, usage.Freq, usage.HasFreq
	e.HasExpiry = string(c.args[2]) != "0"
	if e.ExpiresAt, err = c.parseExpiry(c.args[2], form, 0); err != nil {
		return err
	}
	r, err := c.db.newRecord(&e)
	if err != nil {
		return err
	}
	c.db.attach(c.args[1], r)
	return c.replyOK()
}

// payloadError tells a payload that every server rejects from one that is sealed with the right
// checksum and still unreadable. A newer server may have taken that one, so it must stop the replay.
func payloadError(payload []byte, err error) error {
	if len(payload) < command.PayloadFooterSize || errors.Is(err, rdb.ErrChecksum) {
		return errBadPayload
	}
	return Unsupported("its payload cannot be read: " + err.Error())
}

func parsePayload(payload []byte) (rdb.Entry, error) {
	e, _, err := rdb.ParseDump(payload)
	if err == nil {
		err = e.Value.Check()
	}
	if err != nil {
		return e, payloadError(payload, err)
	}
	if t := e.Value.Type(); t != rdb.TypeString && t != rdb.TypeStream && t != rdb.TypeModule {
		if n, err := e.Value.Len(); err != nil || n == 0 {
			return e, errBadPayload
		}
	}
	return e, nil
}
