package replica

import (
	"context"
	"time"

	"github.com/rdbtool/rdbtool/internal/server/live"
)

// hastenRDB asks for what Redis 8 offers its own replicas. Its child then does not compress, which is half of its
// work, and writes to a second link by itself, where the server would otherwise have to pass on each byte.
func (l *Link) hastenRDB(ctx context.Context, info live.Info) {
	if !l.isNear() {
		return
	}
	if r, err := l.conn.Ask("REPLCONF", "rdb-no-compress", "1"); err != nil || r.Failed() {
		return
	}
	_, _ = l.conn.Ask("REPLCONF", "capa", "rdb-channel-repl") // a broken link shows at PSYNC
	l.dialChannel = func(clientID string) (*Link, error) {
		channel, err := Dial(ctx, l.node, info)
		if err != nil {
			return nil, err
		}
		// Without these it would be a replica of its own, and the first link would never get a command.
		if _, err := channel.conn.Do("REPLCONF", "rdb-only", "1", "rdb-channel", "1", "main-ch-client-id", clientID, "rdb-no-compress", "1"); err != nil {
			channel.Close()
			return nil, l.failed(err)
		}
		return channel, nil
	}
}

// isNear is false of a network that may be slower than compression, and so would keep the server's child alive for longer.
func (l *Link) isNear() bool {
	const roundTrip, tries = time.Millisecond, 5
	for range tries {
		start := time.Now()
		if _, err := l.conn.Ask("REPLCONF", "capa", "eof"); err == nil && time.Since(start) < roundTrip {
			return true
		}
	}
	return false
}
