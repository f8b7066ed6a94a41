package inline

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestLinesAreSplitAsAServerDoes(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	r, pieces := rand.New(rand.NewPCG(1, 2)), []string{" ", " ", " ", `"`, `"`, `'`, `'`, `\`, `\`, `\x`, "4", "a", "F", "n", "r", "t", "b", "g", "\t", "\r", "\v", "\f", "\xa0", "\x85", "é", `""`}
	var splitter resp.Splitter
	refused := 0
	const lines = 3000
	for i := range lines {
		line := "RPUSH " + strconv.Itoa(i) + " first "
		for range r.IntN(10) {
			line += pieces[r.IntN(len(pieces))]
		}
		conn, err := net.Dial("unix", server.Socket)
		if err != nil {
			t.Fatal(err)
		}
		_, writeErr := io.WriteString(conn, line+"\r\n")
		answer, err := bufio.NewReader(conn).ReadString('\n')
		if err := errors.Join(writeErr, err, conn.Close()); err != nil {
			t.Fatal(err)
		}
		words, err := splitter.Split([]byte(line))
		if answer[0] == '-' {
			refused++
			if err == nil {
				t.Errorf("%q gives %q, and the server says %s", line, words, answer)
			}
		} else if want := server.Do("LRANGE", strconv.Itoa(i), "0", "-1").Strings(); err != nil ||
			!slices.EqualFunc(words[2:], want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Errorf("%q gives %q (%v), and the server has %q", line, words, err, want)
		}
	}
	if refused < lines/10 || refused > lines*9/10 {
		t.Errorf("the server refused %d of %d lines, which tests only one side", refused, lines)
	}
}

func TestCommandsKnowTheirLines(t *testing.T) {
	lines, _, err := ToRESP(io.Discard, strings.NewReader("\nSET a 1\nSET b 1\r\n \r\n\nSET c 1\nSET d 1"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for command, want := range []int64{2, 3, 6, 7} {
		if got := lines.Of(int64(command + 1)); got != want {
			t.Errorf("command %d is on line %d, want %d", command+1, got, want)
		}
	}
}

// What is read must come back the same from its quoted form.
func FuzzToRESP(f *testing.F) {
	f.Add([]byte("\ufeffSET a \"b\\x00\\n\" 'c\\''\r\n\n del k\"e y\""))
	f.Add([]byte("SET a b\n*1\r\n$4\r\nPING\r\n"))
	now := time.Now()
	f.Fuzz(func(t *testing.T, text []byte) {
		Recognize(text)
		var first, quoted, second bytes.Buffer
		if _, _, err := ToRESP(&first, bytes.NewReader(text), now); err != nil {
			if _, ok := errors.AsType[*LineError](err); !ok {
				t.Fatal(err)
			}
			return
		}
		for reader := aof.NewReader(bytes.NewReader(first.Bytes())); ; quoted.WriteByte('\n') {
			c, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return // such as a MULTI with no EXEC
			}
			for _, arg := range c.Args {
				quoted.WriteString(` "`)
				for _, b := range arg {
					quoted.WriteString(`\x` + strconv.FormatUint(0x100+uint64(b), 16)[1:])
				}
				quoted.WriteByte('"')
			}
		}
		if _, _, err := ToRESP(&second, &quoted, now); err != nil || !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Errorf("%q became %q: %v", first.Bytes(), second.Bytes(), err)
		}
	})
}
