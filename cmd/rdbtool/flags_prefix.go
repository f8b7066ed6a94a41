package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
)

// addPrefixFlags adds the flags that say how keys are grouped.
func addPrefixFlags(cmd *cobra.Command, depth int) *prefix.Rules {
	const mostDepth = 16
	rules, flags := &prefix.Rules{Depth: depth}, cmd.Flags()
	parsedFlag(flags, &rules.Depth, "depth", fmt.Sprintf("group keys by their first `N` parts (default %d)", depth), func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > mostDepth {
			return 0, fmt.Errorf("give a number from 1 to %d", mostDepth)
		}
		return n, nil
	})
	parsedFlag(flags, &rules.Separator, "separator", "split keys at this `TEXT` (default: a colon, or else the first of / | . # _ -)", func(text string) ([]byte, error) {
		return []byte(text), nil
	})
	return rules
}
