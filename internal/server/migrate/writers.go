package migrate

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// A server counts the calls of each command, those of scripts too. If the target has run more write commands
// than the sync has sent, another client has written to it, perhaps to a key of the sync.

// writeCommands has the first words of the commands that can change a key.
var writeCommands = sync.OnceValue(func() map[string]bool {
	table, names := command.Standard(), map[string]bool{"SWAPDB": true}
	for id := range table.Len() {
		spec := table.ByID(id)
		if spec.Is(command.Flush) || spec.HasKeys() && !spec.Is(command.ReadOnly|command.RunsScript) && spec.Name != "PFCOUNT" {
			name, _, _ := strings.Cut(spec.Name, " ")
			names[name] = true
		}
	}
	return names
})

func changesLibraries(subcommand []byte) bool {
	return command.IsAny(subcommand, "LOAD", "DELETE", "FLUSH", "RESTORE")
}

// countWrites returns how many write commands a server runs for some that the sync sends.
func countWrites(wire []byte) (count int64) {
	names := writeCommands()
	for c := range live.Commands(wire) {
		switch {
		case names[string(c.Name)], string(c.Name) == "FUNCTION" && changesLibraries(c.First):
			count++
		case string(c.Name) == "EVAL":
			count += scriptWrites(c)
		case len(c.Name) > 0 && names[strings.ToUpper(string(c.Name))]: // as a client of the source wrote it
			count++
		}
	}
	return count
}

func scriptWrites(c live.Command) int64 {
	const beforeIDs = 5
	switch string(c.First) {
	case beginScript, endScript, trimScript:
		return 1
	case keepTTLScript:
		return 2
	case ackAndDeleteScript:
		return 2 * int64(c.Words-beforeIDs)
	}
	return 0
}

// A writeCount is kept for all connections to the target.
type writeCount struct {
	// expected is what the target's count comes to, once all that has been sent has run.
	expected atomic.Int64
	// seen is what the target has shown last.
	seen atomic.Int64
	// isStored is set while each write also raises fieldWrites, so that the count outlasts a kill as the position does.
	isStored atomic.Bool
	// isShared is set once it has been reported that others write too, and isUncounted once the counts could not show that.
	isShared, isUncounted atomic.Bool
}

// inDoubt reports whether only their values can show that the sync's keys are right.
func (w *writeCount) inDoubt() bool { return w.isShared.Load() || w.isUncounted.Load() }

func (w *writeCount) sending(wire []byte) { w.expected.Add(countWrites(wire)) }

// storing returns the command, for database 0, that must go with some others. It is nil if there is no need. w may be nil.
func (w *writeCount) storing(wire []byte) []string {
	if w == nil || !w.isStored.Load() {
		return nil
	}
	count := countWrites(wire)
	if count == 0 {
		return nil
	}
	return []string{"HINCRBY", StateKey, fieldWrites, strconv.FormatInt(count+1, 10)}
}

// writesRun adds up the write commands of all primaries.
func (t *target) writesRun() (count int64, err error) {
	for _, c := range t.conns {
		stats, err := c.Info("commandstats")
		if err != nil {
			return 0, err
		}
		for field := range stats {
			if name, isStat := strings.CutPrefix(field, "cmdstat_"); isStat && isWriteCommand(name) {
				count += stats.Part(field, "calls")
			}
		}
	}
	return count, nil
}

// isWriteCommand takes a name as INFO and CLIENT LIST give it.
func isWriteCommand(name string) bool {
	name, subcommand, _ := strings.Cut(strings.ToUpper(name), "|")
	return writeCommands()[name] || name == "FUNCTION" && changesLibraries([]byte(subcommand))
}

// processes changes when the counts start again.
func (t *target) processes() string {
	var ids []string
	for _, c := range t.conns {
		ids = append(ids, c.info["run_id"])
	}
	return strings.Join(ids, " ")
}

// startCount is for a moment at which no write is on its way.
func (s *session) startCount() error {
	count, err := s.control.writesRun()
	s.writes.isStored.Store(false)
	s.writes.expected.Store(count)
	s.writes.seen.Store(count)
	return err
}

// resumeCount fails if another client has written since the positions were noted.
func (s *session) resumeCount() error {
	stored, _ := strconv.ParseInt(s.state[fieldWrites], 10, 64) // there may be none
	switch count := s.writes.expected.Load(); {
	case s.state[fieldProcesses] != s.control.processes() || count < stored:
		s.writes.isUncounted.Store(true)
		s.report("the target's counts of commands have started again, so they cannot show whether another client has written while sync was away")
	case count > stored:
		return s.otherWriter(s.control, count-stored)
	}
	return nil
}

// checkCopyCounted is for the end of a copy, when no write is on its way. A count that falls short would hide as many writes of others.
func (s *session) checkCopyCounted() error {
	count, err := s.control.writesRun()
	if err != nil || count >= s.writes.expected.Load() {
		return err
	}
	s.writes.isUncounted.Store(true)
	s.report("the target's counts of commands lack writes of the copy, so they cannot show whether another client has written")
	return s.startCount()
}

var errCountReset = errors.New("the target's statistics have been reset")

// checkWriters may run while writes are on their way. What those hide shows once they have run.
func (s *session) checkWriters(ctx context.Context, t *target) error {
	before := s.writes.seen.Load()
	count, err := t.writesRun()
	if err != nil {
		return err
	} else if count < before {
		return errCountReset
	}
	s.writes.seen.CompareAndSwap(before, count)
	if others := count - s.writes.expected.Load(); others > 0 {
		return t.unlessInFlux(ctx, s.otherWriter(t, others))
	}
	return nil
}

// otherWriter returns nil if the target may have keys of its own, since the count cannot tell whose key was written.
func (s *session) otherWriter(t *target, count int64) error {
	if s.OnConflict != "" {
		if !s.writes.isShared.Swap(true) {
			s.report("another client writes to the target; only a cut-over shows whether that changes a key which sync has copied")
		}
		return nil
	}
	err := fmt.Errorf("%w: it has run %s that sync did not send", ErrOtherWriter, display.Count(count, "write command"))
	for _, c := range t.conns {
		list, _ := c.do(0, "CLIENT", "LIST") // it only adds a hint
		for _, client := range parseClients(list) {
			if !strings.HasPrefix(client["name"], clientPrefix) && isWriteCommand(client["cmd"]) {
				return fmt.Errorf("%w; the last command of its client %.100s was %.40s", err, client["addr"], strings.ToUpper(client["cmd"]))
			}
		}
	}
	return err
}
