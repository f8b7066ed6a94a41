package live

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Redact hides in a message the login of any URL among a program's arguments.
// A URL that stands where a path belongs is otherwise repeated by the error.
func Redact(message string, args []string) string {
	for _, arg := range args {
		login := loginOf(arg)
		// A path may be cleaned, and a message may name only its directory.
		for _, form := range []string{login, filepath.Clean(login), login[:strings.LastIndex(login, "/")+1]} {
			if quoted := strconv.Quote(form); len(form) > 1 {
				message = strings.NewReplacer(form, "***@", quoted[1:len(quoted)-1], "***@").Replace(message)
			}
		}
	}
	return message
}

// mistypedURL has a password and a port, but no scheme or a wrong one.
var mistypedURL = regexp.MustCompile(`^[^:]*:(.+@)[\w.\[\]:-]+:\d+(/\d*)?$`)

// loginOf returns the secret part of an argument, up to and with its @, or "".
func loginOf(arg string) string {
	_, rest, isURL := strings.Cut(arg, "://")
	if isURL && !strings.HasPrefix(rest, "/") {
		return rest[:strings.LastIndex(rest, "@")+1]
	} else if m := mistypedURL.FindStringSubmatch(arg); m != nil && !isURL {
		return m[1]
	}
	return ""
}
