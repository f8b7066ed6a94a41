package live

import (
	"iter"

	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// A Command is one that has been encoded.
type Command struct {
	// Words counts the name too.
	Words int
	// First is the first argument, if there is one.
	Name, First []byte
	// Raw is all of it.
	Raw []byte
	// These bound the encoded name.
	nameStart, nameEnd int
}

// Commands yields those in wire, which the program has encoded itself. It ends at anything else.
func Commands(wire []byte) iter.Seq[Command] {
	return func(yield func(Command) bool) {
		for at := 0; at < len(wire); {
			words, next := resp.Number(wire, at, '*')
			c := Command{Words: int(words)}
			for i := range c.Words {
				size, start := resp.Number(wire, next, '$')
				if size < 0 || size > int64(len(wire)-start-len("\r\n")) {
					return
				}
				end := start + int(size)
				switch i {
				case 0:
					c.Name, c.nameStart, c.nameEnd = wire[start:end], next, end+len("\r\n")
				case 1:
					c.First = wire[start:end]
				}
				next = end + len("\r\n")
			}
			if c.Raw, at = wire[at:next], next; words <= 0 || !yield(c) {
				return
			}
		}
	}
}
