//go:build !poison

package poison

// Enabled is a constant, so that the compiler drops what it guards.
const Enabled = false
