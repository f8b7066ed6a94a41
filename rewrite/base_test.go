package rewrite

import (
	"os"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Replay leaves out a value of the base only if a SET replaces it before any command can see it.
func TestKeysThatSetReplacesEqualServer(t *testing.T) {
	const base = `
		MSET plain old timed old kept old nx old failed old renamed old far old other old swapped old;
		PEXPIREAT plain Soon; PEXPIREAT kept Soon; RPUSH retyped old; RPUSH refused old;
		SELECT 1; MSET other old1 swapped old1 moved old1; SELECT 0`
	const replace = `
		SET plain new; SET timed new PXAT Late; SET retyped new;
		SET kept new KEEPTTL; SET nx new NX; SET refused new GET;
		SET failed new PXAT 0; SET failed new PXAT x; SET failed new NO 1;
		RENAME renamed renamed'; SET renamed new;
		SET other new; SELECT 1; APPEND other +; MOVE moved 2; SET moved new; SELECT 0`
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll(commandsOf(base))
		commands := append(commandsOf("COPY far far'"), commandsOf(replace)...)
		for i := range 3000 { // enough to make the set of names grow
			key := "many:" + strconv.Itoa(i)
			server.Do("SET", key, "old")
			commands = append(commands, []string{[]string{"SET", "APPEND"}[i%2], key, "new"})
		}
		data := noError(os.ReadFile(server.Save()))(t)
		for _, command := range append(commands, commandsOf("SET far new; SWAPDB 0 1; SET swapped new")...) {
			data = testserver.AppendCommand(data, command...)
		}
		path := scratchFile(t, "replaced.aof", data)
		log := aofAt(t, path)
		requireSameState(t, "the AOF", log, testserver.StateOf(t, kind, path), replayedState(t, kind, log, Options{AllowLoss: true}))
	})
}
