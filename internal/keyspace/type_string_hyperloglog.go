package keyspace

import "github.com/rdbtool/rdbtool/internal/codec/hll"

const (
	errNotSketch     Failure = "WRONGTYPE the key does not hold a HyperLogLog"
	errDamagedSketch Failure = "INVALIDOBJ the HyperLogLog is damaged"
)

// lookupSketch returns the string of a key and the same bytes as a sketch. Both are nil for a missing key.
func lookupSketch(c *call, key []byte) (*str, hll.Sketch, error) {
	s, err := lookup[*str](c, key)
	if s == nil {
		return nil, nil, err
	}
	sketch, err := hll.Open(s.data)
	if err != nil {
		return nil, nil, errNotSketch
	}
	return s, sketch, nil
}

// lookupSketches leaves out missing keys.
func lookupSketches(c *call, keys [][]byte) ([]hll.Sketch, error) {
	var sketches []hll.Sketch
	for _, key := range keys {
		s, sketch, err := lookupSketch(c, key)
		if err != nil {
			return nil, err
		}
		if s != nil {
			sketches = append(sketches, sketch)
		}
	}
	return sketches, nil
}

func pfaddCommand(c *call) error {
	s, sketch, err := lookupSketch(c, c.args[1])
	if err != nil {
		return err
	}
	changed := s == nil
	if s == nil {
		sketch = hll.New()
		s = &str{sketch}
		c.db.put(c.args[1], s)
	}
	for _, element := range c.args[2:] {
		raised, err := sketch.Add(element)
		if err != nil {
			return errDamagedSketch
		}
		s.data, changed = sketch, changed || raised
	}
	return c.replyBool(changed)
}

func pfmergeCommand(c *call) error {
	s, sketch, err := lookupSketch(c, c.args[1])
	if err != nil {
		return err
	}
	sources, err := lookupSketches(c, c.args[2:])
	if err != nil {
		return err
	}
	if s == nil {
		sketch = hll.New()
	}
	if sketch.Merge(sources) != nil {
		return errDamagedSketch
	}
	if s == nil {
		c.db.put(c.args[1], &str{sketch})
	} else {
		s.data = sketch
	}
	return c.replyOK()
}

func pfcountCommand(c *call) error {
	sketches, err := lookupSketches(c, c.args[1:])
	if err != nil {
		return err
	}
	var count uint64
	if len(c.args) == 2 && len(sketches) == 1 {
		count, err = sketches[0].Count()
	} else {
		count, err = hll.CountUnion(sketches)
	}
	if err != nil {
		return errDamagedSketch
	}
	return c.replyInt(int64(count))
}

func pfdebugCommand(c *call) error {
	if c.wantsReply {
		return errNoReplay
	}
	if !isWord(c.args[1], "TODENSE") && !isWord(c.args[1], "GETREG") {
		return nil // The other subcommands only read.
	}
	s, sketch, err := lookupSketch(c, c.args[2])
	switch {
	case err != nil:
		return err
	case s == nil:
		return errNoSuchKey
	case sketch.MakeDense() != nil:
		return errDamagedSketch
	}
	s.data = sketch
	return nil
}
