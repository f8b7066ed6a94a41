package live

import "regexp"

var unknownCommand = regexp.MustCompile(`(?i)unknown (redis )?command|unsupported command|command.* not (supported|allowed|available)`)

// IsUnknownCommand reports whether this is an error reply that says that there is no such command, as servers and proxies word it.
func (r Reply) IsUnknownCommand() bool { return unknownCommand.MatchString(r.Failure) }
