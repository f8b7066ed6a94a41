package main

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/backup"
)

func (f failure) backupAdvice() string {
	if errors.Is(f.err, backup.ErrForbidden) {
		return "For a copy without replication, though not of a single moment, use --scan (and no --follow)."
	}
	return ""
}
