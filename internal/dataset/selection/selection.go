// Package selection forwards to internal/pipeline/selection.
package selection

import "github.com/rdbtool/rdbtool/internal/pipeline/selection"

// The types.
type (
	Selection = selection.Selection
	TTL       = selection.TTL
)

// The choices of a TTL.
const (
	NoTTL      = selection.NoTTL
	AnyTTL     = selection.AnyTTL
	ExpiredTTL = selection.ExpiredTTL
)
