package restore

import "strings"

// IsPartial reports whether a name is one under which a huge key is built.
func IsPartial(name string) bool { return strings.Contains(name, partialMark) }
