package console

import (
	"strings"
	"testing"
	"time"
)

func TestProgressShowsRateAndTimeLeft(t *testing.T) {
	line := (&step{label: "Reading", total: 4 << 30}).line(1<<30, 2*time.Second)
	if !strings.HasSuffix(line, "25%  512 MiB/s  6s left") {
		t.Error(line)
	}
}
