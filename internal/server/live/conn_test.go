package live

import (
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestRepliesOfEachKind(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	node := Node{Addr: server.Socket, network: "unix", endpoint: &Endpoint{addrs: []string{""}, routes: new(routes)}}
	long := strings.Repeat("a\r\n", 500_000)
	got, err := node.Do(t.Context(), "EVAL", `return {-7, ARGV[1], "", false, {ok="FINE"}, {err="NO way"}, {}, {1}}`, "0", long)
	want := Reply{Number: 8, Items: []Reply{
		{Number: -7}, {Number: int64(len(long)), Text: []byte(long)}, {Text: []byte{}}, {IsNull: true}, {Status: "FINE"}, {Failure: "NO way"},
		{Items: []Reply{}}, {Number: 1, Items: []Reply{{Number: 1}}},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: %.2000s", err, cmp.Diff(want, got))
	}

	server.Do("ACL", "SETUSER", "ann", "on", "nopass")
	node.login = login{user: "ann"}
	for right, command := range map[string][]string{"+info": {"INFO"}, "+cluster|slots": {"CLUSTER", "SLOTS"}, "+failover": {"FAILOVER", "ABORT"}} {
		_, err := node.Do(t.Context(), command...)
		if lacking, ok := errors.AsType[*RightsError](err); !ok || !slices.Equal(lacking.Rights, []string{right}) {
			t.Errorf("%s: got %v, want a lack of %s", command, err, right)
		}
	}
}

type cannedSocket struct {
	net.Conn
	answer io.Reader
}

func (s cannedSocket) Read(p []byte) (int, error)    { return s.answer.Read(p) }
func (cannedSocket) Write(p []byte) (int, error)     { return len(p), nil }
func (cannedSocket) SetReadDeadline(time.Time) error { return nil }

func TestAnswerThatIsNoReply(t *testing.T) {
	for answer, want := range map[string]error{
		"HTTP/1.1 400 " + secret + "\r\n":    errNotRESP,
		"$900000000000\r\n":                  io.EOF,
		"*900000000000\r\n":                  io.EOF,
		strings.Repeat("*1\r\n", 10_000_000): errNotRESP,
		"$1\r\nab\r\n":                       errNotRESP,
		"$5\r\nab":                           io.EOF,
	} {
		conn := newConn(cannedSocket{answer: strings.NewReader(answer)})
		if err := conn.logIn(login{password: secret}); !errors.Is(err, want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.40q: got %v, want %v", answer, err, want)
		}
	}
}
