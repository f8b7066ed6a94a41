package inline

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/command"
)

// A session watches for commands that do one thing when a client sends them, and another in an AOF.
type session struct {
	table *command.Table
	now   time.Time
	// expired holds the line that gave each key, or a field of it, an expiry time in the past.
	// A running server deletes that at once, and one that loads an AOF does not.
	expired map[string]int64
	hasQuit bool
	keys    [][]byte
}

// admit returns the command that has the same effect in an AOF, or fails if it knows of none.
func (s *session) admit(line int64, words [][]byte) ([][]byte, error) {
	spec := s.table.Lookup(words)
	switch {
	case s.hasQuit:
		return nil, errors.New("it follows QUIT, so a server would not run it")
	case spec == nil || len(words) < max(spec.Arity, -spec.Arity):
		return words, nil // replay names it
	case spec.Name == "DISCARD", spec.Name == "WATCH", spec.Name == "RESET":
		return nil, fmt.Errorf("%s is not supported in typed commands; take it out, with any transaction that it cancels", spec.Name)
	}
	s.hasQuit = spec.Name == "QUIT"
	isPast := s.setsPastTime(spec.Name, words)
	if isPast && len(words) == 3 && (spec.Name == "EXPIRE" || spec.Name == "PEXPIRE") {
		return [][]byte{[]byte("DEL"), words[1]}, nil
	}
	if !isPast && len(s.expired) == 0 {
		return words, nil
	}
	s.keys = spec.AppendKeys(s.keys[:0], words)
	for _, key := range s.keys {
		switch earlier := s.expired[string(key)]; {
		case spec.Name == "DEL", spec.Name == "UNLINK", spec.Name == "SET" && len(words) == 3:
			delete(s.expired, string(key))
		case earlier > 0 && !isPast:
			return nil, fmt.Errorf("it uses the key %.200q, to which line %d gave an expiry time in the past; put a DEL of it between them", key, earlier)
		case isPast:
			s.expired[string(key)] = line
		}
	}
	return words, nil
}

func (s *session) setsPastTime(name string, words [][]byte) bool {
	isPast := func(text []byte, isRelative, inMilliseconds bool) bool {
		n, err := strconv.ParseInt(string(text), 10, 64)
		return err == nil && (n <= 0 || !isRelative && (n <= s.now.Unix() || inMilliseconds && n <= s.now.UnixMilli()))
	}
	switch {
	case strings.HasSuffix(name, "EXPIRE"), strings.HasSuffix(name, "EXPIREAT"):
		return len(words) > 2 && isPast(words[2], !strings.HasSuffix(name, "AT"), strings.Contains(name, "PEXPIRE"))
	case name == "RESTORE":
		return len(words) > 4 && string(words[2]) != "0" && isPast(words[2], !bytes.Contains(bytes.ToUpper(bytes.Join(words[4:], nil)), []byte("ABSTTL")), true)
	case name == "SET", strings.HasSuffix(name, "ETEX"):
		for i := 2; i < len(words)-1; i++ {
			for _, option := range []string{"EX", "PX", "EXAT", "PXAT"} {
				if command.IsWord(words[i], option) && isPast(words[i+1], len(option) == 2, option[0] == 'P') {
					return true
				}
			}
		}
	}
	return false
}
