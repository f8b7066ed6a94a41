package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/budget"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/units"
	"github.com/rdbtool/rdbtool/rewrite"
)

// addMaxMemory adds the flag of every command that may replay an AOF. It holds for the whole process, and so for each replay.
func addMaxMemory(cmd *cobra.Command) {
	cmd.Flags().Func("max-memory", "replay an AOF within this `SIZE`, through temporary files if need be (default: most of what is free)", func(text string) error {
		size, err := units.Size(text)
		if err != nil {
			return err
		}
		if size < rewrite.LeastMemory {
			return fmt.Errorf("give at least %s", display.Size(rewrite.LeastMemory))
		}
		budget.Set(budget.Budget(size))
		return nil
	})
}

func (f failure) memoryAdvice() string {
	tooLarge, ok := errors.AsType[*rewrite.MemoryError](f.err)
	if !ok || !f.hasFlag("max-memory") {
		return ""
	}
	advice := fmt.Sprintf("If this machine can spare it, run the command again with --max-memory %dMB. Otherwise run it on one with more memory.", 4*(tooLarge.Limit>>20))
	if tooLarge.Key.Name == nil && f.hasFlag("undo-flush") {
		advice += " Or rescue a part at a time, with --match or --db, and give a backup as a file."
	}
	return advice
}
