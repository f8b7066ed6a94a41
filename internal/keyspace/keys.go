package keyspace

var keyCommands = []Command{
	{Name: "DEL", Arity: -2, keys: allKeys, apply: del},
	{Name: "UNLINK", Arity: -2, keys: allKeys, apply: del},
}

func del(c *call) error {
	before := c.db.keys.len()
	for _, key := range c.args[1:] {
		c.db.remove(key)
	}
	return c.replyCount(before - c.db.keys.len())
}
