package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/budget"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
)

// A strategy is how a replay spends memory and cores. It changes no data. A replay starts in memory, and
// each attempt that fails for the sake of its strategy leads to another.
type strategy struct {
	// loadWhole is the size up to which a base is loaded whole.
	loadWhole int64
	// lanes is how many partitions run side by side in memory, and partitions how many run in turn from a
	// temporary file. Zero leaves each to the size of the job.
	lanes, partitions int

	// now stands for the present in every attempt.
	now    time.Time
	budget budget.Budget
	// gauge is [budget.Budget.Fits], unless a test has set it.
	gauge func(b budget.Budget, percent, more int64) bool
	// plan is nil until the data has proved too large for the budget.
	plan *partition.Plan
	// data and saved have the entries that the partitions come to.
	data, saved spill
	// input is that of the present attempt in partitions, or nil.
	input *partitionedInput
}

const (
	// smallBase is the size up to which loading a whole base is cheaper than a pass to see what is needed.
	smallBase = 1 << 20
	// mostLanes is where the one core that reads stops keeping up.
	mostLanes = 4

	// The percentages of the budget's heap that all keys, or those of one partition, may take. The rest is for
	// garbage and for writing them out.
	percentInMemory, percentInPartition = 60, 75
)

// errAgain ends an attempt that has learnt something which the next must know from the start.
var errAgain = errors.New("the replay must start again")

func (s *strategy) prepare(maxMemory int64) error {
	if maxMemory != 0 && maxMemory < LeastMemory {
		return fmt.Errorf("a replay needs a memory limit of at least %s", display.Size(LeastMemory))
	}
	if s.gauge == nil {
		s.gauge = budget.Budget.Fits
	}
	s.now, s.budget = cmp.Or(s.now, time.Now()), budget.Budget(maxMemory)
	if maxMemory == 0 {
		s.budget = max(budget.Default(), budget.Budget(LeastMemory))
	}
	return nil
}

func (s *strategy) fits(more int64) bool {
	if s.plan == nil {
		return s.gauge(s.budget, percentInMemory, more)
	}
	return s.gauge(s.budget, percentInPartition, more)
}

// laneCount returns how many lanes suit so many bytes of commands.
func (s *strategy) laneCount(commandBytes int64) int {
	const bytesPerLane = 2 << 20
	return cmp.Or(s.lanes, max(min(runtime.GOMAXPROCS(0), mostLanes, int(commandBytes/bytesPerLane)), 1))
}

// attempt calls try until it succeeds, or fails in a way that no other strategy can change.
func attempt[T any](s *strategy, w *walker, try func() (*T, error)) (*T, error) {
	if s.partitions > 0 {
		s.startPartitions(w)
	}
	for {
		result, err := try()
		s.input.close()
		s.input = nil
		again := s.revise(w, err)
		if err == nil && !again {
			return result, nil
		}
		s.data.reset()
		s.saved.reset()
		if !again {
			return nil, err
		}
	}
}

// revise reports whether another attempt is due.
func (s *strategy) revise(w *walker, err error) bool {
	tooLarge, isPartition := errors.AsType[*MemoryError](err)
	switch {
	case s.plan != nil && s.plan.HasClaims():
		s.plan.Grant()
	case isPartition:
		if !tooLarge.isCrowded || s.plan.Count >= s.mostPartitions() {
			return false
		}
		s.plan.Count = min(8*s.plan.Count, s.mostPartitions())
	case errors.Is(err, keyspace.ErrOverBudget):
		s.startPartitions(w)
	case errors.Is(err, errLaneLimit):
		s.lanes = 1
	default:
		return errors.Is(err, errAgain)
	}
	return true
}

// How the heap is shared out in partitions: a quarter for the buffers of their streams, a fifth for the ties,
// and an eighth for the names that commands have.
const (
	leastChunk, mostChunk              = 16 << 10, 256 << 10
	perBuffers, perTies, perNameFilter = 4, 5, 8
)

func (s *strategy) mostPartitions() int {
	return int(min(s.budget.Heap()/perBuffers/leastChunk, 4096))
}

func (s *strategy) startPartitions(w *walker) {
	// Data seldom takes more than twice the bytes that make it.
	const margin, fewest = 4, 8
	size, heap := w.log.Size(), s.budget.Heap()
	count := cmp.Or(s.partitions, min(max(int(margin*size/heap), fewest), s.mostPartitions()))
	s.plan = partition.NewPlan(count, min(heap/perTies, size))
}

func (s *strategy) chunkSize() int {
	return int(min(max(s.budget.Heap()/perBuffers/int64(s.plan.Count), leastChunk), mostChunk))
}
