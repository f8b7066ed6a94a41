// Package budget tells whether the process still fits the memory that it may take.
package budget

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// A Budget is the most memory, in bytes, that the process may take.
type Budget int64

// program is about how much of the program's own file is resident.
const program = 20 << 20

var chosen atomic.Int64

// Set makes b the default, and has the garbage collector keep to it. Only a program may call it.
func Set(b Budget) {
	chosen.Store(int64(b))
	debug.SetMemoryLimit(b.Heap())
}

// Default returns what was Set, or else what the process has and four fifths of what is free.
func Default() Budget {
	if b := chosen.Load(); b != 0 {
		return Budget(b)
	}
	free, known := fsys.FreeMemory()
	if !known {
		return math.MaxInt64
	}
	objects, _ := heapNow()
	return Budget(program + objects + free/5*4)
}

// Heap returns the part of the budget that is left for data.
func (b Budget) Heap() int64 { return int64(b) - program }

// Fits reports whether what is in use, with so many more bytes, takes at most a percentage of the heap.
// It collects the garbage before it says no. It is safe for concurrent use.
func (b Budget) Fits(percent, more int64) bool {
	const percentWithGarbage = 90
	most := b.Heap()/100*percent - more
	objects, live := heapNow()
	if objects <= most || live <= most && objects+more <= b.Heap()/100*percentWithGarbage {
		return true
	}
	runtime.GC()
	_, live = heapNow()
	return live <= most
}

// heapNow returns the size of all objects, and of those that the last collection found in use.
func heapNow() (objects, live int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
}
