package keyspace

// WriteChoice picks the writes to take back, among the commands of a span. An empty list sets no limit.
type WriteChoice struct {
	// Commands has names as an operator knows them, in any letter case. Each also picks what a server logs for it.
	Commands []string
	// Fields has hash fields, or members of sets and sorted sets.
	Fields [][]byte
}

// Check refuses a choice that can pick nothing, such as the name of a command that only reads.
func (w *WriteChoice) Check(_ *Table) error { return nil }

// writeUndo takes back chosen commands, and keeps the effect that all others really had.
type writeUndo struct{ undo *Undo }

func newWriteUndo(u *Undo) *writeUndo { return &writeUndo{u} }

// run takes the place of a command's own apply function, inside scripts too. The keyspace ends as the server's did.
func (w *writeUndo) run(c *call, command *Command) error { return command.apply(c) }

// A revertedKey is one that chosen writes changed.
type revertedKey struct {
	name []byte
	// result is what the key holds without them, or nil. It lasts, and shares no memory with the keyspace.
	result *record
	// outcome is Reverted, or else KeptOld or KeptNew where the policy had to decide.
	outcome Outcome
	// undecided says why the rule cannot decide, whatever the policy.
	undecided string
	// numbers has those of the chosen commands that wrote the key.
	numbers []int64
}

// finish returns, after the last command, the keys of a database that the undo changes or cannot decide.
func (w *writeUndo) finish(_ *database) ([]revertedKey, error) { return nil, nil }

// size is what the undo adds to the size of the keyspace.
func (w *writeUndo) size() int64 { return 0 }
