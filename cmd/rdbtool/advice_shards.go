package main

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// shardsAdvice is for clusters, and for servers that are read as a source.
func (f failure) shardsAdvice() string {
	switch err := f.err; {
	case errors.Is(err, live.ErrNoReplica):
		return "Try again when a replica has caught up, or leave out --from-replicas."
	case f.hasFlag("source-allow-eviction") && (errors.Is(err, backup.ErrEviction) || errors.Is(err, backup.ErrRejection) || errors.Is(err, replica.ErrBacklog)):
		return "Add --from-replicas, or raise the source's maxmemory. To go on all the same, add --source-allow-eviction."
	case errors.Is(err, rescue.ErrNoShardFlushed):
		return "Try the AOFs of the replicas. To take the old data from the cluster's backup, add --from and its directory."
	case errors.Is(err, rescue.ErrSeveralFlushes):
		return "Choose with --undo-flush=last or --undo-flush=all."
	case errors.Is(err, rescue.ErrMayBeFlushed):
		return "If it was flushed, give the AOF of its replica, or add --from and the cluster's backup. If it was not, add --allow-loss."
	case fault.Has[*rescue.OverwrittenError](err):
		return "Nothing was written. To save the old objects, use rdbtool dump with --before flush and --match. To go on without them, add --allow-loss."
	case fault.Has[*rescue.MissingShardsError](err):
		return "Nothing was written. Give one AOF of each shard, flushed or not. To show that these are all, add --nodes and a nodes.conf, or the output of CLUSTER NODES.\n" +
			"To go on with these alone, add --allow-loss."
	case fault.Has[*split.SlotError](err) && f.cmd.Name() == "repair":
		return "To say which shard has that slot, add --nodes and a nodes.conf, or the output of CLUSTER NODES."
	case aofrepair.IsDamage(err) && f.isSet("undo-flush") && f.cmd.Flags().NArg() > 1:
		return "Repair that shard alone first, with rdbtool aof repair and no undo, and give its result in the place of its AOF."
	}
	return ""
}
