package workload

// Args returns the words of a command as an AOF's reader gives them.
func Args(words []string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}
