// Package selection forwards to internal/pipeline/selection.
package selection

import "github.com/rdbtool/rdbtool/internal/pipeline/selection"

// A Selection picks keys.
type Selection = selection.Selection

// TTL picks keys by their expiry time.
type TTL = selection.TTL

// The choices of a TTL.
const (
	NoTTL      = selection.NoTTL
	AnyTTL     = selection.AnyTTL
	ExpiredTTL = selection.ExpiredTTL
)
