// Package crash carries a panic to the goroutine that waits for the work. Left on a goroutine of its own,
// it would end the program before anyone could restore a terminal.
package crash

import (
	"fmt"
	"runtime/debug"
)

// A Panic has its cause, and the stack on which it began.
type Panic struct{ text string }

func (p *Panic) Error() string { return p.text }

// Catch runs work, and returns its panic or nil.
func Catch(work func()) (caught *Panic) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Panic:
			caught = cause
		default:
			caught = &Panic{fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	work()
	return nil
}
