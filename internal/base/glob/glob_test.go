package glob

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestMatchesAsKeysDoes(t *testing.T) {
	server, random := testserver.Start(t, testserver.Redis88, testserver.Options{}), rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string, longest int) string {
		text := make([]byte, 1+random.IntN(longest))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	set := []string{"MSET"}
	for range 300 {
		set = append(set, word("aabbc-]^\\*[\xe9", 3), "")
	}
	server.Do(set...)
	keys := server.Do("KEYS", "*").Strings()
	var commands [][]string
	for range 3000 {
		commands = append(commands, []string{"KEYS", word("abc**?[[]]^-\\", 6)})
	}
	for i, reply := range server.DoAll(commands) {
		pattern, want := commands[i][1], reply.Strings()
		for _, key := range keys {
			if got := Match([]byte(pattern), []byte(key)); got != slices.Contains(want, key) {
				t.Fatalf("%q against %q gives %v", pattern, key, got)
			}
		}
	}
}
