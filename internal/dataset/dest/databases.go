package dest

import (
	"cmp"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// DefaultDatabases is how many databases a server has with default settings.
const DefaultDatabases = 16

// A DatabasesError refuses commands for a database that the server lacks. It
// would reject the SELECT, and run them in the database that it was in.
type DatabasesError struct{ Highest, Databases int }

func (e *DatabasesError) Error() string {
	return fmt.Sprintf("the data uses database %d: a server with %d databases would run those commands in another one, and overwrite its keys",
		e.Highest, e.Databases)
}

func (o *Options) checkDatabase(highest int) error {
	if databases := cmp.Or(o.Databases, DefaultDatabases); highest >= databases {
		return fault.Data(&DatabasesError{highest, databases})
	}
	return nil
}

// DatabasesAdvice has a line if a server with default settings lacks the database.
func DatabasesAdvice(highest int) []string {
	if highest < DefaultDatabases {
		return nil
	}
	return []string{fmt.Sprintf("It uses database %d, so set databases to at least %d: with fewer, a server refuses a snapshot, "+
		"and runs a log's commands in the wrong database.", highest, highest+1)}
}
