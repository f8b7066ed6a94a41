package live

import (
	"strings"

	"github.com/rdbtool/rdbtool/aof"
)

// A RightsError names the ACL rights that the user lacks, as ACL SETUSER takes them.
type RightsError struct{ Rights []string }

func (e *RightsError) Error() string {
	return "this user lacks ACL rights (NOPERM): " + strings.Join(e.Rights, " ")
}

// A Probe is a harmless command that needs a right.
type Probe struct {
	Right   string
	Command []string
}

// NeedRights sends the probes, and fails with a [RightsError] for all those that the user may not run.
func (l *Link) NeedRights(probes ...Probe) error {
	var wire []byte
	for _, p := range probes {
		wire = aof.AppendCommand(wire, p.Command...)
	}
	answers, err := l.AskRaw(wire, len(probes))
	var lacking []string
	for i, r := range answers {
		if r.LacksRight() {
			lacking = append(lacking, probes[i].Right)
		}
	}
	if lacking != nil {
		return &RightsError{lacking}
	}
	return err
}
