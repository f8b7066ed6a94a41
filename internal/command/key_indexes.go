package command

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
