package live

import "iter"

// A Command is the start of one that has been encoded.
type Command struct {
	// Words counts the name too.
	Words int
	// First is the first argument, if there is one.
	Name, First []byte
	// These bound the encoded name.
	nameStart, nameEnd int
}

// Commands yields those in wire, which the program has encoded itself. It ends at anything else.
func Commands(wire []byte) iter.Seq[Command] {
	return func(yield func(Command) bool) {
		for at := 0; at < len(wire); {
			var c Command
			c.Words, at = numberAt(wire, at)
			for i := range c.Words {
				size, start := numberAt(wire, at)
				end := start + size + len("\r\n")
				switch {
				case end > len(wire):
					return
				case i == 0:
					c.Name, c.nameStart, c.nameEnd = wire[start:start+size], at, end
				case i == 1:
					c.First = wire[start : start+size]
				}
				at = end
			}
			if c.Words > 0 && !yield(c) {
				return
			}
		}
	}
}

// numberAt reads a line such as "*3" or "$5". After any other, next is the end of wire.
func numberAt(wire []byte, at int) (n, next int) {
	end := at + 1
	for ; end < len(wire) && wire[end]-'0' <= 9 && n <= len(wire); end++ {
		n = 10*n + int(wire[end]-'0')
	}
	if end == at+1 || end+1 >= len(wire) || wire[end] != '\r' || n > len(wire) {
		return 0, len(wire)
	}
	return n, end + len("\r\n")
}
