package live

import (
	"path/filepath"
	"strconv"
	"strings"
)

// Redact hides in a message the login of any URL among a program's arguments.
// A URL that stands where a path belongs is otherwise repeated by the error.
func Redact(message string, args []string) string {
	for _, arg := range args {
		_, rest, _ := strings.Cut(arg, ":/")
		at := strings.LastIndex(rest, "@")
		if at < 0 || strings.HasPrefix(rest, "//") || !strings.HasPrefix(rest, "/") {
			continue
		}
		login := rest[1 : at+1]
		// A path may be cleaned, and a message may name only its directory.
		for _, form := range []string{login, filepath.Clean(login), login[:strings.LastIndex(login, "/")+1]} {
			if quoted := strconv.Quote(form); len(form) > 1 {
				message = strings.NewReplacer(form, "***@", quoted[1:len(quoted)-1], "***@").Replace(message)
			}
		}
	}
	return message
}
