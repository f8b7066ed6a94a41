package backup

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	noTTL, keyGone = -1, -2 // as PTTL and PEXPIRETIME say it
	// maxRereads bounds the tries to read a key's exact TTL.
	maxRereads = 20
)

// appendRead adds the commands that read a key's TTL and value, and returns their number.
func (s *scanner) appendRead(key []byte) int {
	count := 2
	if s.hasExpiryTimes {
		s.appendTTL(key)
	} else {
		s.wire = aof.AppendCommand(s.wire, "TIME")
		s.appendTTL(key)
		s.wire, count = aof.AppendCommand(s.wire, "TIME"), 4
	}
	s.wire = aof.AppendCommand(s.wire, []byte("DUMP"), key)
	return count
}

// ttlOf picks the answer about the TTL from the replies to what appendRead asks.
func (s *scanner) ttlOf(read []live.Reply) int64 {
	if s.hasExpiryTimes {
		return read[0].Number
	}
	return read[1].Number
}

// isExact reports whether those replies give the expiry time to the millisecond, which takes a clock that has not moved around PTTL.
func (s *scanner) isExact(read []live.Reply) bool {
	if s.hasExpiryTimes || s.ttlOf(read) < 0 {
		return true
	}
	before, _ := read[0].Clock() // write reports a wrong answer
	after, _ := read[2].Clock()
	return before == after
}

func (s *scanner) appendTTL(key []byte) {
	if s.hasExpiryTimes {
		s.wire = aof.AppendCommand(s.wire, []byte("PEXPIRETIME"), key)
	} else {
		s.wire = aof.AppendCommand(s.wire, []byte("PTTL"), key)
	}
}

// ask sends the count commands that wire holds. The next call overwrites the replies.
func (s *scanner) ask(count int) ([]live.Reply, error) {
	s.replies = slices.Grow(s.replies[:0], count)[:count]
	_ = s.link.Send(s.wire, count, func(i int, r live.Reply) { s.replies[i] = r }) // Drain returns its error
	s.wire = s.wire[:0]
	return s.replies, s.link.Drain()
}

func (s *scanner) copyKeys(keys [][]byte) (err error) {
	for tries := 1; len(keys) > 0 && err == nil; tries++ {
		keys, err = s.tryKeys(keys, tries == maxRereads)
	}
	return err
}

// tryKeys reads each key in a transaction of its own, since one may not span slots. It returns those to read again.
func (s *scanner) tryKeys(keys [][]byte, isLastTry bool) (again [][]byte, _ error) {
	var each int
	for _, key := range keys {
		s.wire = aof.AppendCommand(s.wire, "MULTI")
		each = s.appendRead(key) + 2
		s.wire = aof.AppendCommand(s.wire, "EXEC")
	}
	answers, err := s.ask(each * len(keys))
	if err != nil {
		return nil, err
	}
	defer clear(answers) // lets go of the values
	for i, key := range keys {
		own := answers[i*each:][:each]
		read := own[each-1].Items
		if at := slices.IndexFunc(own, live.Reply.Failed); at >= 0 && own[at].FailedWith("OOM") {
			read, err = s.readWhileFull(key)
		} else if at >= 0 {
			read = own
		} else if len(read) != each-2 {
			err = errors.New("the answer to EXEC is incomplete")
		} else if !s.isExact(read) && !isLastTry {
			again = append(again, key)
			continue
		}
		if err == nil {
			err = s.write(key, read)
		}
		if err != nil {
			return nil, fmt.Errorf("key %.200q: %w", key, err)
		}
	}
	return again, nil
}

// readWhileFull is for older servers, which take no transaction above maxmemory.
// They take no SET then either, so the same TTL before and after belongs to the value.
func (s *scanner) readWhileFull(key []byte) ([]live.Reply, error) {
	for tries := range maxRereads {
		count, start := s.appendRead(key), time.Now()
		s.appendTTL(key)
		read, err := s.link.AskRaw(s.wire, count+1) // the caller still needs the replies of ask
		s.wire = s.wire[:0]
		if err != nil {
			return nil, err
		}
		before, after := s.ttlOf(read), read[count].Number
		ranDown := !s.hasExpiryTimes && after >= 0 && before > after && before-after <= time.Since(start).Milliseconds()+1
		if (before == after || ranDown) && (s.isExact(read) || tries == maxRereads-1) {
			return read[:count], nil
		}
	}
	return nil, fault.Dataf("its TTL keeps changing, and the server is too full for a transaction; raise its maxmemory")
}

// write takes the replies to what appendRead asks.
func (s *scanner) write(key []byte, read []live.Reply) error {
	for _, r := range read {
		if r.FailedWith("MOVED") || r.FailedWith("ASK") || r.FailedWith("TRYAGAIN") {
			return live.ErrResharding
		} else if r.Failed() {
			return r.Err()
		}
	}
	expiry, dump := s.ttlOf(read), read[len(read)-1]
	if dump.IsNull || expiry == keyGone {
		return nil
	}
	e, _, err := rdb.ParseDump(dump.Text)
	if err != nil {
		return err
	}
	if e.DB, e.Key, e.HasExpiry = s.db, key, expiry != noTTL; e.HasExpiry {
		e.ExpiresAt = expiry
		if !s.hasExpiryTimes {
			now, err := read[2].Clock()
			if err != nil {
				return fmt.Errorf("the answer to TIME: %w", err)
			}
			e.ExpiresAt += now
		}
	}
	if err := s.checkModuleValue(&e.Value); err != nil {
		return err
	}
	return s.out.WriteEntry(&e)
}
