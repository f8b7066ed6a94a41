package modulecmd

import (
	"errors"
	"math"

	"github.com/rdbtool/rdbtool/internal/codec/module"
)

const (
	errValkeyBloom Unsure = "it may be a command of valkey-bloom, whose filters are not known"
	errOldFilter   Unsure = "its filter is of an old kind"
	errTables      Unsure = "its filter has grown past the module's standard limit"
)

// filterReliance is that of a new filter. The size of one that cannot grow decides which items it turns away.
func filterReliance(complete bool, expansion uint64) reliance {
	switch {
	case complete:
		return onNothing
	case expansion == 0:
		return forData
	}
	return forLayout
}

// bloomSettings are those of a new filter. They are complete if the command gives them all.
type bloomSettings struct {
	errorRate           float64
	capacity, expansion uint64
	complete            bool
}

var standardBloom = bloomSettings{errorRate: 0.01, capacity: 100, expansion: 2}

// readOptions reads those on growth, and any others that the command has.
func (s *bloomSettings) readOptions(a *arguments, others ...option) (given map[string]bool) {
	given = a.options(append(others, option{"EXPANSION", func() { s.expansion = a.uint(0, math.MaxUint16) }}, option{word: "NONSCALING"})...)
	if given["NONSCALING"] {
		s.expansion = 0
	}
	s.complete = given["NONSCALING"] || given["EXPANSION"]
	return given
}

func (c *Call) createBloom(s bloomSettings) (*module.Bloom, error) {
	const highestErrorRate = 0.25
	if c.IsValkey {
		return nil, errValkeyBloom
	}
	// The limit on the error rate is not in every release, so it counts as a setting.
	if err := c.useDefaults(filterReliance(s.complete && s.errorRate <= highestErrorRate, s.expansion)); err != nil {
		return nil, err
	}
	return create(c, func() (*module.Bloom, error) {
		return module.NewBloom(min(s.errorRate, highestErrorRate), s.capacity, s.expansion, c.allocate)
	})
}

func bloomReserve(c *Call) error {
	a, s := c.arguments(), standardBloom
	s.errorRate, s.capacity = a.fraction(), a.uint(1, 1<<53)
	s.readOptions(a)
	if a.end() != nil {
		return errArguments
	}
	_, err := c.createBloom(s)
	return err
}

func bloomAdd(c *Call) error {
	if len(c.Args) != 3 {
		return errArguments
	}
	return bloomMultiAdd(c)
}

func bloomMultiAdd(c *Call) error {
	if len(c.Args) < 3 {
		return errArguments
	}
	return c.addToBloom(c.Args[2:], standardBloom, true)
}

func bloomInsert(c *Call) error {
	a, s := c.arguments(), standardBloom
	given := s.readOptions(a, option{word: "NOCREATE"},
		option{"CAPACITY", func() { s.capacity = a.uint(1, 1<<53) }}, option{"ERROR", func() { s.errorRate = a.fraction() }})
	s.complete = s.complete && given["CAPACITY"] && given["ERROR"]
	a.require(a.accept("ITEMS"))
	items := a.all()
	if err := a.end(); err != nil {
		return err
	}
	return c.addToBloom(items, s, !given["NOCREATE"])
}

func (c *Call) addToBloom(items [][]byte, s bloomSettings, mayCreate bool) error {
	filter, err := existing[*module.Bloom](c, c.Args[1])
	if errors.Is(err, errMissing) && mayCreate {
		filter, err = c.createBloom(s)
	}
	if err != nil {
		return err
	} else if !filter.IsCurrent() {
		return errOldFilter
	}
	c.Changed(c.Args[1])
	for i := 0; i < len(items) && err == nil; i++ {
		err = filter.Add(items[i], c.allocate)
	}
	if errors.Is(err, module.ErrFull) {
		return nil // The module skips the rest, and logs the command all the same.
	}
	return err
}

// chunked is a filter that an AOF rewrite gives as a header and chunks.
type chunked interface {
	comparable
	module.Editable
	LoadChunk(offset uint64, chunk []byte) bool
}

func loadChunk[T chunked](fromHeader func([]byte, module.Allocator) (T, error)) func(*Call) error {
	return func(c *Call) error {
		a := c.arguments()
		end, chunk := a.uint(1, math.MaxInt64)-1, a.next()
		if err := a.end(); err != nil {
			return err
		}
		if end == 0 {
			_, err := create(c, func() (T, error) { return fromHeader(chunk, c.allocate) })
			if errors.Is(err, module.ErrHeader) {
				return Unsure(err.Error())
			}
			return err
		}
		filter, err := existing[T](c, c.Args[1])
		if err != nil {
			return err
		} else if end < uint64(len(chunk)) || !filter.LoadChunk(end-uint64(len(chunk)), chunk) {
			return errArguments
		}
		c.Changed(c.Args[1])
		return nil
	}
}

const standardCuckooCapacity = 1024

func (c *Call) createCuckoo(capacity uint64, s module.CuckooSettings, complete bool) (*module.Cuckoo, error) {
	if capacity < 2*s.BucketSize {
		return nil, errArguments
	}
	if err := c.useDefaults(filterReliance(complete, s.Expansion)); err != nil {
		return nil, err
	}
	filter, err := create(c, func() (*module.Cuckoo, error) { return module.NewCuckoo(capacity, s, c.allocate) })
	if err == nil {
		filter.SizeIsAssumed = c.UsedDefaults
	}
	return filter, err
}

func cuckooReserve(c *Call) error {
	a, s := c.arguments(), module.StandardCuckoo
	capacity := a.uint(1, 1<<53)
	options := []option{
		{"BUCKETSIZE", func() { s.BucketSize = a.uint(1, math.MaxUint8) }},
		{"MAXITERATIONS", func() { s.MaxIterations = a.uint(1, math.MaxUint16) }},
		{"EXPANSION", func() { s.Expansion = a.uint(0, 1<<15) }},
	}
	given := a.options(options...)
	if err := a.end(); err != nil {
		return err
	}
	_, err := c.createCuckoo(capacity, s, len(given) == len(options))
	return err
}

// addMode says whether an item is stored again if the filter has it.
type addMode bool

const (
	always   addMode = false
	ifAbsent addMode = true
)

func cuckooAdd(mode addMode) func(*Call) error {
	return func(c *Call) error {
		if len(c.Args) != 3 {
			return errArguments
		}
		return c.addToCuckoo(c.Args[2:], mode, standardCuckooCapacity, true)
	}
}

func cuckooInsert(mode addMode) func(*Call) error {
	return func(c *Call) error {
		a, capacity := c.arguments(), uint64(standardCuckooCapacity)
		given := a.options(option{"CAPACITY", func() { capacity = a.uint(1, 1<<53) }}, option{word: "NOCREATE"})
		a.require(a.accept("ITEMS"))
		items := a.all()
		if err := a.end(); err != nil {
			return err
		}
		return c.addToCuckoo(items, mode, capacity, !given["NOCREATE"])
	}
}

func (c *Call) addToCuckoo(items [][]byte, mode addMode, capacity uint64, mayCreate bool) error {
	const mostTables = 32
	filter, err := existing[*module.Cuckoo](c, c.Args[1])
	if errors.Is(err, errMissing) && mayCreate {
		filter, err = c.createCuckoo(capacity, module.StandardCuckoo, false)
	}
	if err != nil {
		return err
	} else if filter.SubFilters() >= mostTables {
		return errTables
	}
	c.Changed(c.Args[1])
	for _, item := range items {
		if mode == ifAbsent && filter.Has(item) {
			continue
		}
		if err := filter.Add(item, c.allocate); err != nil && !errors.Is(err, module.ErrFull) {
			return err
		}
	}
	return nil
}

// HasAssumedSize reports whether a value is a cuckoo filter that was created with assumed settings.
// A delete may take the fingerprint of another item, and the filter's size decides of which.
func HasAssumedSize(value module.Editable) bool {
	filter, ok := value.(*module.Cuckoo)
	return ok && filter.SizeIsAssumed
}

func cuckooDelete(c *Call) error {
	if value, _ := c.Find(c.Args[1]); HasAssumedSize(value) {
		return ErrSettings
	}
	return c.editCuckoo(3, func(filter *module.Cuckoo) { filter.Delete(c.Args[2]) })
}

func cuckooCompact(c *Call) error {
	return c.editCuckoo(2, func(filter *module.Cuckoo) { filter.Compact(true) })
}

func (c *Call) editCuckoo(arity int, edit func(*module.Cuckoo)) error {
	if len(c.Args) != arity {
		return errArguments
	}
	filter, err := existing[*module.Cuckoo](c, c.Args[1])
	if err == nil {
		c.Changed(c.Args[1])
		edit(filter)
	}
	return err
}
