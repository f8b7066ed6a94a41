package live

import (
	"strings"

	"github.com/redis/go-redis/v9"
)

// A RightsError names the ACL rights that the user lacks, as ACL SETUSER takes them.
type RightsError struct{ Rights []string }

func (e *RightsError) Error() string {
	return "this user lacks a right (NOPERM); grant it with: ACL SETUSER name " + strings.Join(e.Rights, " ")
}

// needing names the right, if its lack is what err is about.
func needing(err error, right string) error {
	if redis.HasErrorPrefix(err, "NOPERM") {
		return &RightsError{[]string{right}}
	}
	return err
}
