package main

import (
	"errors"
	"strings"

	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

func (f failure) backupAdvice() string {
	if lacking, ok := errors.AsType[*live.RightsError](f.err); ok {
		return "To grant them, run on each server: ACL SETUSER USER " + strings.Join(lacking.Rights, " ")
	}
	switch {
	case errors.Is(f.err, replica.ErrForbidden):
		return "For a copy without replication, though not of a single moment, use --scan (and no --follow).\n" +
			"If the server has PSYNC under another name, add --rename-command NAME=PSYNC."
	case errors.Is(f.err, backup.ErrEviction), errors.Is(f.err, replica.ErrBacklog):
		return "Back up a replica, or raise maxmemory. For a full cache that evicts by itself, add --allow-eviction."
	case errors.Is(f.err, backup.ErrRejection):
		return "Back up a replica, or raise maxmemory. To go over maxmemory all the same, add --allow-eviction."
	case errors.Is(f.err, replica.ErrWouldCount):
		return "Follow one of its replicas instead, or accept that with --count-as-replica."
	case errors.Is(f.err, backup.ErrModuleData):
		return "Leave out --scan, or use the provider's export. To back up the keys without that data, add --allow-loss."
	}
	return ""
}
