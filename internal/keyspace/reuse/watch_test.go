package reuse

import (
	"fmt"
	"testing"
)

// Each balance passes the tenants' numbers in one increment, and each session has a series to itself.
func TestNamesThatEndInATokenMakeNoLinks(t *testing.T) {
	var w Watcher
	for i := range 1000 {
		w.Counted(Counter{Key: fmt.Sprint("balance:", i)}, 900, 0, 500)
		w.Made(fmt.Appendf(nil, "tenant:%d:session:%dx", 1+i%30, i), nil, 0)
	}
	if len(w.series) != 1000 || len(w.links) != 0 {
		t.Errorf("%d series and %d links, want 1000 and none", len(w.series), len(w.links))
	}
}
