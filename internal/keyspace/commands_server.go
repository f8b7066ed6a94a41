package keyspace

var serverCommands = handlers{"PING": ping, "ECHO": ping, "PUBLISH": publish}

func ping(c *call) error {
	if len(c.args) == 1 {
		return c.replyStatus("PONG")
	}
	return c.replyBulk(c.args[1])
}

// publish answers as a loading server does, which has no subscribers.
func publish(c *call) error { return c.replyInt(0) }
