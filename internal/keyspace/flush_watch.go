package keyspace

// OnFlush has seen called for each FLUSHALL and FLUSHDB that is applied by this table, inside a script too.
// Call it before the table is used.
func (t *Table) OnFlush(seen func(db int, all bool)) {
	for _, command := range t.commands {
		if apply := command.apply; command.Is(Flush) {
			command.apply = func(c *call) error {
				if command.Flushes(c.args) {
					seen(c.db.number, command.Name == "FLUSHALL")
				}
				return apply(c)
			}
		}
	}
}

// MayHideFlush reports whether the command runs a script, which alone can tell whether it flushes.
func (c *Command) MayHideFlush() bool {
	return c.Name == "EVAL" || c.Name == "EVALSHA" || c.Name == "FCALL"
}
