package script

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"
)

// Host runs a command for a script. A command that a server would reject gives an ErrorReply; an
// error stops the script for good.
type Host func(args [][]byte) (Reply, error)

// ReplyKind is a type of the RESP2 protocol.
type ReplyKind uint8

// The kinds of reply.
const (
	NilReply ReplyKind = iota
	IntReply
	BulkReply
	StatusReply
	ErrorReply
	ArrayReply
)

// Reply is the answer to a command.
type Reply struct {
	Kind  ReplyKind
	Int   int64
	Text  string
	Items []Reply
	// Steps is what the command cost beyond the size of its arguments and reply.
	Steps int
}

// Digest returns the name by which EVALSHA knows a script.
func Digest(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

var serverLibrary = []builtin{
	{"call", single(func(a arguments) value {
		reply := runCommand(a)
		if reply.Kind == ErrorReply {
			panic(raised{value: reply.Text})
		}
		return a.fromReply(reply)
	})},
	{"pcall", single(func(a arguments) value {
		reply := runCommand(a)
		if reply.Kind == ErrorReply {
			a.shown(reply.Text)
		}
		return a.fromReply(reply)
	})},
	{"error_reply", single(func(a arguments) value { return a.fromReply(Reply{Kind: ErrorReply, Text: a.text(0)}) })},
	{"status_reply", single(func(a arguments) value { return a.fromReply(Reply{Kind: StatusReply, Text: a.text(0)}) })},
	{"sha1hex", single(func(a arguments) string {
		text, _ := toString(a.present(0))
		a.allocate(128 + len(text))
		return Digest([]byte(text))
	})},
	{"replicate_commands", single(func(a arguments) bool { return a.run.ReplicateCommands == nil || a.run.ReplicateCommands() })},
	{"setresp", func(a arguments) []value {
		if a.integer(0) != 2 {
			panic(refuse("it asks for RESP3 replies, which replay lacks"))
		}
		return nil
	}},
	{"set_repl", doNothing}, {"log", doNothing}, {"debug", doNothing}, {"breakpoint", doNothing},
}

func runCommand(a arguments) Reply {
	if len(a.values) == 0 {
		return Reply{Kind: ErrorReply, Text: "ERR no command can be run"}
	}
	args := make([][]byte, len(a.values))
	for i, v := range a.values {
		switch v := v.(type) {
		case string:
			a.allocate(valueSize + len(v))
			for message := range a.ownWords {
				a.spend(4 + len(v)/16)
				if strings.Contains(v, message) {
					panic(refuse("it stores an error message, which a server words differently"))
				}
			}
			args[i] = []byte(v)
		case float64:
			a.allocate(2 * valueSize)
			args[i] = []byte(formatFloat(v, 17))
		default:
			return Reply{Kind: ErrorReply, Text: "ERR the arguments of a command must be strings or numbers"}
		}
	}
	a.allocate(128) // The command may make a key.
	reply, err := a.run.Host(args)
	if err != nil {
		panic(halted{err})
	}
	a.spend(reply.Steps)
	return reply
}

func (m *Machine) fromReply(r Reply) value {
	m.allocate(len(r.Text))
	switch r.Kind {
	case NilReply:
		return false
	case IntReply:
		return float64(r.Int)
	case BulkReply:
		return r.Text
	}
	t := m.newTable(0, 0)
	switch r.Kind {
	case StatusReply:
		t.set("ok", r.Text)
	case ErrorReply:
		t.set("err", r.Text)
	default:
		for i, item := range r.Items {
			t.set(float64(i+1), m.fromReply(item))
		}
	}
	return t
}
