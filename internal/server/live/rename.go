package live

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
)

// privateNames gives a server's own name for a command, by the standard name in capitals.
type privateNames map[string]string

func newPrivateNames(renames map[string]string) privateNames {
	names := privateNames{}
	for private, standard := range renames {
		names[strings.ToUpper(standard)] = private
	}
	return names
}

// apply returns whole encoded commands under the server's names. It does not change their bytes in place.
func (p privateNames) apply(commands []byte) []byte {
	if len(p) == 0 {
		return commands
	}
	var out []byte
	copied := 0
	for at := 0; at < len(commands); {
		var args int
		args, at = numberAt(commands, at)
		for i := 0; i < args && at < len(commands); i++ {
			size, start := numberAt(commands, at)
			end := start + size + len("\r\n")
			if i == 0 && end <= len(commands) {
				if private, ok := p[strings.ToUpper(string(commands[start:start+size]))]; ok {
					out, copied = aof.AppendArg(append(out, commands[copied:at]...), private), end
				}
			}
			at = end
		}
	}
	if copied == 0 {
		return commands
	}
	return append(out, commands[copied:]...)
}

// numberAt reads a line such as "*3" or "$5". After any other, next is the end of wire.
func numberAt(wire []byte, at int) (n, next int) {
	if length := bytes.Index(wire[at:], []byte("\r\n")); length > 1 {
		if n, err := strconv.Atoi(string(wire[at+1 : at+length])); err == nil && n >= 0 && n <= len(wire) {
			return n, at + length + len("\r\n")
		}
	}
	return 0, len(wire)
}

// dropUnknownNames keeps the standard name where the server says that it lacks the private one:
// the renames may be those of the server that wrote an AOF. Trying a name would run its command.
func (c *Conn) dropUnknownNames() error {
	if len(c.names) == 0 {
		return nil
	}
	standard, question := slices.Sorted(maps.Keys(c.names)), []string{"COMMAND", "INFO"}
	for _, name := range standard {
		question = append(question, c.names[name])
	}
	r, err := c.Ask(question...)
	if len(r.Items) == len(standard) {
		for i, name := range standard {
			if r.Items[i].IsNull {
				delete(c.names, name)
			}
		}
	}
	return err
}

// IsRenamed reports whether the server knows a command under another name, which a script would have to use.
func (l *Link) IsRenamed(command string) bool {
	_, ok := l.conn.names[strings.ToUpper(command)]
	return ok
}

// Renames returns [Options.Renames]. A server sends its replicas each command under the name that the client used.
func (e *Endpoint) Renames() map[string]string { return e.options.Renames }
