package live

import (
	"maps"
	"slices"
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
	for c := range Commands(commands) {
		if private, ok := p[strings.ToUpper(string(c.Name))]; ok {
			out, copied = aof.AppendArg(append(out, commands[copied:c.nameStart]...), private), c.nameEnd
		}
	}
	if copied == 0 {
		return commands
	}
	return append(out, commands[copied:]...)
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
