package command

import "slices"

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
		n, err := ParseInt(args[at])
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
func migratedKeys(dst, args [][]byte) [][]byte {
	for i := 6; i < len(args) && len(args[3]) == 0; i++ {
		switch {
		case IsWord(args[i], "KEYS"):
			return append(dst, args[i+1:]...)
		case IsWord(args[i], "AUTH"):
			i++
		case IsWord(args[i], "AUTH2"):
			i += 2
		}
	}
	return append(dst, args[3])
}

// georadiusKeys finds the source and any destination among the options that start at args[options].
func georadiusKeys(options int) keyFinder {
	return func(dst, args [][]byte) [][]byte {
		dst = append(dst, args[1])
		for i := options; i+1 < len(args); i++ {
			if IsWord(args[i], "STORE") || IsWord(args[i], "STOREDIST") {
				i++
				dst = append(dst, args[i])
			}
		}
		return dst
	}
}

func sortKeys(dst, args [][]byte) [][]byte {
	if q, _ := ParseSort(args[2:]); q.Stores {
		return append(dst, args[1], q.Destination)
	}
	return append(dst, args[1])
}

func sortFollowsPatterns(args [][]byte) bool {
	q, _ := ParseSort(args[2:])
	return q.Stores && (HasStar(q.By) || slices.ContainsFunc(q.Gets, HasStar))
}

// streamsKeys finds the keys of XREAD and XREADGROUP.
func streamsKeys(dst, args [][]byte) [][]byte {
	q, _ := ParseGroupRead(args[1:])
	return append(dst, q.Keys...)
}

// KeyIndexes returns where in args the keys stand that AppendKeys finds.
func (c *Spec) KeyIndexes(args [][]byte) []int {
	// A key is known by the address of its first byte, for which an empty argument needs room too.
	marked, places := make([][]byte, len(args)), make(map[*byte]int, len(args))
	for i, arg := range args {
		marked[i] = arg
		if len(arg) == 0 || places[&arg[0]] > 0 {
			marked[i] = append(make([]byte, 0, len(arg)+1), arg...)
		}
		places[&marked[i][:1][0]] = i
	}
	var indexes []int
	for _, key := range c.AppendKeys(nil, marked) {
		indexes = append(indexes, places[&key[:1][0]])
	}
	return indexes
}
