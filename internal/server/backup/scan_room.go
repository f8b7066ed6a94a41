package backup

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// A server counts the replies that it has not yet sent against its maxmemory. These are bytes of its memory.
const (
	// startCost covers a connection's buffers, and the statistics that a server allocates at a command's first use.
	startCost = 512 << 10
	// maxBatchCost bounds a batch however much room there is.
	maxBatchCost = 8 << 20
	// assumedSize stands for the size of a value where the server will not tell it.
	assumedSize = 32 << 10
)

// ErrEviction is the cause of the end of a scan that would make the server evict keys, or during which it did.
var ErrEviction = errors.New("the backup could lack keys that the server evicts")

// ErrRejection is the cause of the end of a scan that would fill a server that does not evict.
var ErrRejection = errors.New("the server could reject the writes of other clients")

// nameCost is what the commands about one key and their short replies take.
func nameCost(length int) int64 { return 4*int64(length) + 512 }

// replyCost bounds a DUMP reply by the value's own memory, with the spare end
// of a growing string and the allocator's rounding.
func replyCost(size int64) int64 { return size + min(size, 1<<20) + size/4 }

// harmOfFilling returns what would follow if our replies took the server over its maxmemory,
// or nil if that does no harm or is allowed.
func (s *scanner) harmOfFilling() error {
	switch free, limited := s.info.Room(); {
	case !limited || !s.info.IsPrimary() || s.AllowEviction:
		return nil
	case replica.Evicts(s.info):
		return ErrEviction
	case free == 0: // it rejects writes already
		return nil
	}
	return ErrRejection
}

func (s *scanner) needRoom(cost int64, what string) error {
	free, _ := s.info.Room()
	if harm := s.harmOfFilling(); free < cost && harm != nil {
		return fault.Dataf("it has %s free under its maxmemory, too little for %s (up to %s), so %w",
			display.Size(free), what, display.Size(cost), harm)
	}
	return nil
}

// budget is what the next batch may cost. It leaves half of the room to other clients.
func (s *scanner) budget() int64 {
	free, limited := s.info.Room()
	switch {
	case !limited || !s.info.IsPrimary():
		return maxBatchCost
	case s.Evicted > 0:
		return 0
	}
	return min(free/2, maxBatchCost)
}

// pageLength is the number of names to ask SCAN for.
func (s *scanner) pageLength(longestName int) int64 {
	const alwaysFree = 8 << 10 // in the buffers that every connection has
	return min(max(max(s.budget(), alwaysFree)/nameCost(longestName), 1), scanCount)
}

// observe takes in an answer to INFO, and fails if the scan cannot be whole.
func (s *scanner) observe(info live.Info) error {
	evicted := info.Int("evicted_keys")
	if before := s.info.Int("evicted_keys"); evicted >= before { // or else the count was reset
		evicted -= before
	}
	replaced := tookFullSync(s.info, info)
	s.info, s.Evicted = info, s.Evicted+evicted
	switch {
	case info.IsCutOff():
		return fault.Dataf("%w; back up the primary instead", replica.ErrCutOff)
	case replaced:
		return fault.Dataf("a full sync replaced its data during the scan; try again")
	case s.Evicted > 0 && !s.AllowEviction:
		return fault.Dataf("it evicted %s during the scan, so %w", display.Count(s.Evicted, "key"), ErrEviction)
	}
	return nil
}

// tookFullSync reports whether the server has taken over another history between two answers to INFO.
// A new replication ID alone is no sign: a failover gives one, and keeps the old one as the second,
// and a primary takes one, with no second, when it makes or frees its backlog.
func tookFullSync(before, now live.Info) bool {
	id, second := before["master_replid"], now["master_replid2"]
	stayedPrimary := before.IsPrimary() && now.IsPrimary() && strings.Trim(second, "0") == ""
	return id != now["master_replid"] && id != second && !stayedPrimary
}

func (s *scanner) refresh() error {
	info, err := s.link.Info()
	if err != nil {
		return err
	}
	return s.observe(info)
}

// costs returns what it takes the server to send each key.
func (s *scanner) costs(keys [][]byte) ([]int64, error) {
	count := 0
	if s.hasSizes {
		for _, key := range keys {
			// A few samples would miss the one large element.
			s.wire = aof.AppendCommand(s.wire, []byte("MEMORY"), []byte("USAGE"), key, []byte("SAMPLES"), []byte("0"))
		}
		count = len(keys)
	}
	s.wire = aof.AppendCommand(s.wire, "INFO")
	answers, err := s.ask(count + 1)
	if err != nil {
		return nil, err
	} else if err := answers[count].Err(); err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	costs := make([]int64, len(keys))
	for i, key := range keys {
		size := int64(assumedSize)
		if s.hasSizes && !answers[i].Failed() { // a failure shows again when the key is read
			size = answers[i].Number
		}
		costs[i] = nameCost(len(key)) + replyCost(size)
	}
	return costs, s.observe(live.ParseInfo(string(answers[count].Text)))
}

// inBatches calls read with as many keys at a time as the server has room for, and at least one.
func (s *scanner) inBatches(keys [][]byte, read func([][]byte) error) error {
	if len(keys) == 0 {
		return nil
	}
	costs, err := s.costs(keys)
	for err == nil {
		n, sum := 1, costs[0]
		if free, _ := s.info.Room(); sum > free {
			if err := s.needRoom(sum, fmt.Sprintf("the reply with key %.200q", keys[0])); err != nil {
				return err
			}
		}
		for budget := s.budget(); n < len(keys) && sum+costs[n] <= budget; n++ {
			sum += costs[n]
		}
		if err = read(keys[:n]); err != nil || n == len(keys) {
			break
		}
		keys, costs = keys[n:], costs[n:]
		// Without a limit, and at the smallest batch already, a fresh look would change nothing.
		if _, limited := s.info.Room(); limited && (s.harmOfFilling() != nil || s.budget() > 0) {
			err = s.refresh()
		}
	}
	return err
}
