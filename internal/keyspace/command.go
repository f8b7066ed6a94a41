package keyspace

// Flags say what a command can do.
type Flags uint8

const (
	// ReadOnly commands change no data. Replay runs them only when a script wants the reply.
	ReadOnly Flags = 1 << iota
	// Flush marks FLUSHALL and FLUSHDB.
	Flush
	// Module commands belong to a server module, and cannot be replayed.
	Module
	// NoScript commands are refused inside a script.
	NoScript
)

// Command is one row of the command table.
type Command struct {
	// Name is in capitals. A subcommand follows its container after a space: "XGROUP CREATE".
	Name string
	// Arity counts the name too. A negative arity is a minimum. Where servers differ, it is the most lenient.
	Arity int
	Flags Flags
	// ID is unique within a Table and below its Len, so that counts can live in a slice.
	ID int

	keys keyFinder
	// unnamed reports whether the command can reach keys that keys does not find. Nil means never.
	unnamed func(args [][]byte) bool
	// apply is nil for a command that replay cannot run. It must check everything before it changes
	// anything, and must copy any argument that it keeps.
	apply func(*call) error

	subcommands []*Command

	// The table fills these from commandNeeds and optionNeeds.
	need       Need
	optionNeed func(args [][]byte) Need
}

// Is reports whether the command has any of the flags.
func (c *Command) Is(flags Flags) bool { return c.Flags&flags != 0 }

// Accepts reports whether the command takes this many arguments, its name included.
func (c *Command) Accepts(argc int) bool {
	return argc == c.Arity || c.Arity < 0 && argc >= -c.Arity
}

// AppendKeys appends the arguments that name keys. It finds none if the argument count is wrong.
func (c *Command) AppendKeys(dst, args [][]byte) [][]byte {
	if c.keys == nil || !c.Accepts(len(args)) {
		return dst
	}
	return c.keys(dst, args)
}

// ReachesUnnamed reports whether the command can read or write keys that AppendKeys does not find,
// as a script or SORT with a pattern can. Flushes and SWAPDB, which take whole databases, do not count.
func (c *Command) ReachesUnnamed(args [][]byte) bool {
	return c.unnamed != nil && c.Accepts(len(args)) && c.unnamed(args)
}

func always([][]byte) bool { return true }

// A keyFinder appends the keys among args, whose count suits the command's arity.
type keyFinder func(dst, args [][]byte) [][]byte

func firstKey(dst, args [][]byte) [][]byte  { return append(dst, args[1]) }
func secondKey(dst, args [][]byte) [][]byte { return append(dst, args[2]) }
func twoKeys(dst, args [][]byte) [][]byte   { return append(dst, args[1], args[2]) }
func allKeys(dst, args [][]byte) [][]byte   { return append(dst, args[1:]...) }

// keyRange finds every step-th argument from first to last. A negative last counts from the end.
func keyRange(first, last, step int) keyFinder {
	return func(dst, args [][]byte) [][]byte {
		end := last
		if last < 0 {
			end += len(args)
		}
		for i := first; i <= end && i < len(args); i += step {
			dst = append(dst, args[i])
		}
		return dst
	}
}

// countedKeys finds the keys that follow a count at args[at], each step arguments after the last.
func countedKeys(at, step int) keyFinder {
	return func(dst, args [][]byte) [][]byte {
		n, err := parseInt(args[at])
		if err != nil || n > int64((len(args)-at-1)/step) {
			return dst
		}
		for i := range int(max(n, 0)) {
			dst = append(dst, args[at+1+i*step])
		}
		return dst
	}
}

// destinationAndCountedKeys finds the keys of commands shaped like ZUNIONSTORE.
func destinationAndCountedKeys(dst, args [][]byte) [][]byte {
	return countedKeys(2, 1)(append(dst, args[1]), args)
}
