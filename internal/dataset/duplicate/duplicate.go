// Package duplicate forwards to internal/pipeline/duplicate.
package duplicate

import "github.com/rdbtool/rdbtool/internal/pipeline/duplicate"

// Error lists keys that occur more than once.
type Error = duplicate.Error

// NewFinder returns a finder, which must be closed.
var NewFinder = duplicate.NewFinder
