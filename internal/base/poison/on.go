//go:build poison

package poison

// Enabled is set by the build tag.
const Enabled = true
