package live

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// A Reply is a RESP2 reply.
type Reply struct {
	// Failure is the text of an error reply.
	Failure string
	// Status is the text of a reply such as OK.
	Status string
	// Number is an integer, or the length of a string or array.
	Number int64
	IsNull bool
	Text   []byte
	Items  []Reply
}

// Failed reports whether this is an error reply.
func (r Reply) Failed() bool { return r.Failure != "" }

// FailedWith reports whether this is an error reply that starts so.
func (r Reply) FailedWith(start string) bool { return strings.HasPrefix(r.Failure, start) }

// Err returns an error reply as an error, and nil for any other.
func (r Reply) Err() error {
	if r.Failed() {
		return errors.New(r.Failure)
	}
	return nil
}

// Item returns an item of an array, or a null if there is none.
func (r Reply) Item(i int) Reply {
	if i >= len(r.Items) {
		return Reply{IsNull: true}
	}
	return r.Items[i]
}

// Field returns the value of a name in an array of names and values, or a null.
func (r Reply) Field(name string) Reply {
	for i := 0; i < len(r.Items); i += 2 {
		if string(r.Items[i].Text) == name {
			return r.Item(i + 1)
		}
	}
	return Reply{IsNull: true}
}

var unknownCommand = regexp.MustCompile(`(?i)unknown (redis )?command|unsupported command|command.* not (supported|allowed|available)`)

// IsUnknownCommand reports whether this is an error reply that says that there is no such command, as servers and proxies word it.
func (r Reply) IsUnknownCommand() bool { return unknownCommand.MatchString(r.Failure) }

// LacksRight reports whether this is an error reply that says that the user may not run the command.
// A refusal of a key is worded otherwise, and that of EXEC has another code before it.
func (r Reply) LacksRight() bool {
	text := strings.ToLower(r.Failure)
	return strings.Contains(text, "noperm") && strings.Contains(text, "to run the")
}

// Clock reads the reply to TIME as Unix milliseconds.
func (r Reply) Clock() (int64, error) {
	seconds, secondsErr := strconv.ParseInt(string(r.Item(0).Text), 10, 64)
	micros, microsErr := strconv.ParseInt(string(r.Item(1).Text), 10, 64)
	return seconds*1000 + micros/1000, cmp.Or(secondsErr, microsErr)
}

// Libraries reads the reply to FUNCTION LIST WITHCODE: the code of each library by its name.
func (r Reply) Libraries() map[string]string {
	codes := map[string]string{}
	for _, l := range r.Items {
		codes[string(l.Field("library_name").Text)] = string(l.Field("library_code").Text)
	}
	return codes
}
