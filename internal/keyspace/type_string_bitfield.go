package keyspace

import "github.com/rdbtool/rdbtool/internal/command"

type overflowRule int

const (
	wrapOnOverflow overflowRule = iota
	saturateOnOverflow
	failOnOverflow
)

// bitfieldStep is one GET, SET or INCRBY on an integer of width bits.
type bitfieldStep struct {
	writes, adds, signed bool
	overflow             overflowRule
	at, width, operand   int64
}

func parseBitfieldSteps(c *call, steps []bitfieldStep) (_ []bitfieldStep, err error) {
	overflow := wrapOnOverflow
	for args := c.args[2:]; len(args) > 0; {
		step, used := bitfieldStep{overflow: overflow}, 4
		switch word := args[0]; {
		case isWord(word, "OVERFLOW") && len(args) >= 2:
			if overflow = overflowRule(whichWord(args[1], "WRAP", "SAT", "FAIL")); overflow < 0 {
				return nil, errSyntax
			}
			args = args[2:]
			continue
		case isWord(word, "GET") && len(args) >= 3:
			used = 3
		case (isWord(word, "SET") || isWord(word, "INCRBY")) && len(args) >= 4:
			step.writes, step.adds = true, isWord(word, "INCRBY")
			if step.operand, err = parseInt(args[3]); err != nil {
				return nil, err
			}
		default:
			return nil, errSyntax
		}
		if err := step.parsePlace(c, args[1], args[2]); err != nil {
			return nil, err
		}
		steps, args = append(steps, step), args[used:]
	}
	return steps, nil
}

// parsePlace reads a type such as "u8" and an offset, which counts whole fields after a "#".
func (s *bitfieldStep) parsePlace(c *call, kind, offset []byte) (err error) {
	if len(kind) == 0 || command.Upper(kind[0]) != 'I' && command.Upper(kind[0]) != 'U' {
		return errSyntax
	}
	s.signed = command.Upper(kind[0]) == 'I'
	if s.width, err = parseIntIn(kind[1:], 1, 64); err != nil || s.width == 64 && !s.signed {
		return errSyntax
	}
	unit := int64(1)
	if len(offset) > 0 && offset[0] == '#' {
		unit, offset = s.width, offset[1:]
	}
	s.at, err = parseBitOffset(c, offset, unit)
	return err
}

func (s *bitfieldStep) read(b bitmap) int64 {
	var raw uint64
	for i := range s.width {
		raw = raw<<1 | b.bit(s.at+i)
	}
	return s.wrap(int64(raw))
}

func (s *bitfieldStep) write(b bitmap, value int64) {
	for i := range s.width {
		b.setBit(s.at+i, uint64(value>>(s.width-1-i)))
	}
}

// wrap keeps the bits of n that the field has.
func (s *bitfieldStep) wrap(n int64) int64 {
	spare := 64 - s.width
	if s.signed {
		return n << spare >> spare
	}
	return int64(uint64(n) << spare >> spare)
}

// result returns the value that a write leaves in a field that held old.
func (s *bitfieldStep) result(old int64) (value int64, ok bool) {
	if !s.adds {
		old = 0
	}
	_, beyond64 := addInts(old, s.operand)
	value = s.wrap(old + s.operand)
	if beyond64 == nil && value == old+s.operand || s.overflow == wrapOnOverflow {
		return value, true
	}
	lowest, highest := int64(0), int64(1)<<s.width-1
	if s.signed {
		lowest = -1 << (s.width - 1)
		highest = ^lowest
	}
	// SET takes a negative operand for a huge one if the field is unsigned, or if it is so far below the
	// highest value that the difference overflows.
	if s.operand < 0 && (s.adds || s.signed && highest-s.operand > 0) {
		return lowest, s.overflow == saturateOnOverflow
	}
	return highest, s.overflow == saturateOnOverflow
}

func bitfieldCommand(c *call) error     { return applyBitfield(c, true) }
func bitfieldReadCommand(c *call) error { return applyBitfield(c, false) }

func applyBitfield(c *call, mayWrite bool) error {
	var few [8]bitfieldStep
	steps, err := parseBitfieldSteps(c, few[:0])
	if err != nil {
		return err
	}
	var size int64
	for _, step := range steps {
		if step.writes {
			size = max(size, (step.at+step.width+7)/8)
		}
	}
	if size > 0 {
		if !mayWrite {
			return errSyntax
		}
		// The string grows even for writes that then fail.
		if _, err := c.padded(c.args[1], size); err != nil {
			return err
		}
	}
	b, err := lookupBitmap(c, c.args[1])
	if err != nil {
		return err
	}
	c.addArray(len(steps))
	for _, step := range steps {
		shown := step.read(b)
		if step.writes {
			value, ok := step.result(shown)
			if !ok {
				c.addNil()
				continue
			}
			step.write(b, value)
			if step.adds {
				shown = value
			}
		}
		c.addInt(shown)
	}
	return nil
}
