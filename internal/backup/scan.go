package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// scanCount is about how many values are in memory at once.
const scanCount = 200

var errCutOff = errors.New("this replica has no link to its primary, so its data is out of date")

// A scanner builds a snapshot from ordinary commands.
type scanner struct {
	conn *redis.Conn
	out  *rdb.Writer
	// hasDeadlines is set if the server has PEXPIRETIME.
	hasDeadlines bool
}

// scan writes a snapshot with every key that the server holds from its start to
// its end, each as it was at some moment in between.
func scan(ctx context.Context, node live.Node, info live.Info, w io.Writer) error {
	if info.IsCutOff() {
		return fmt.Errorf("%s: %w; back up the primary instead", node, errCutOff)
	}
	target, err := info.Target()
	if err != nil {
		return fmt.Errorf("%s: %w", node, err)
	}
	options := rdb.WriterOptions{Version: target.Version(), WrittenAt: time.Now()}
	options.Fork, options.Release = info.Release()
	out, err := rdb.NewWriter(w, options)
	if err != nil {
		return err
	}
	return node.Use(ctx, func(client *redis.Client) error {
		s := scanner{conn: client.Conn(), out: out, hasDeadlines: target.AtLeast(7, 0)}
		defer func() { _ = s.conn.Close() }()
		// Where the server has it, this keeps a backup from changing what is evicted next.
		_ = s.conn.Do(ctx, "CLIENT", "NO-TOUCH", "ON")
		if target.Has(rdb.FeatureFunctions) {
			if err := s.functions(ctx, info); err != nil {
				return fmt.Errorf("FUNCTION DUMP: %w", err)
			}
		}
		for _, db := range info.Databases() {
			if err := s.database(ctx, db); err != nil {
				return fmt.Errorf("database %d: %w", db, err)
			}
		}
		return out.Close()
	})
}

func (s *scanner) functions(ctx context.Context, info live.Info) error {
	payload, err := s.conn.FunctionDump(ctx).Result()
	if redis.HasErrorPrefix(err, "unknown command") && info.Int("number_of_libraries") == 0 {
		return nil
	} else if err != nil {
		return err
	}
	libraries, err := rdb.ParseFunctionDump([]byte(payload))
	for i := 0; i < len(libraries) && err == nil; i++ {
		err = s.out.WriteEntry(&rdb.Entry{Kind: rdb.KindFunction, Value: rdb.StringValue(libraries[i])})
	}
	return err
}

func (s *scanner) database(ctx context.Context, db int) error {
	if db != 0 {
		if err := s.conn.Select(ctx, db).Err(); err != nil {
			return err
		}
	}
	// SCAN may give a key twice, and a server refuses a snapshot that does.
	seen := map[xxh3.Uint128]struct{}{}
	for cursor := uint64(0); ; {
		found, next, err := s.conn.Scan(ctx, cursor, "", scanCount).Result()
		if err != nil {
			return err
		}
		keys := found[:0]
		for _, key := range found {
			hash := xxh3.HashString128(key)
			if _, twice := seen[hash]; !twice {
				seen[hash], keys = struct{}{}, append(keys, key)
			}
		}
		if err := s.copyKeys(ctx, db, keys); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

func (s *scanner) copyKeys(ctx context.Context, db int, keys []string) error {
	const noDeadline, noKey = -1, -2
	pipe := s.conn.Pipeline()
	askExpiry, clock := "PEXPIRETIME", new(redis.TimeCmd)
	if !s.hasDeadlines {
		askExpiry, clock = "PTTL", pipe.Time(ctx)
	}
	dumps, expiries := make([]*redis.StringCmd, len(keys)), make([]*redis.Cmd, len(keys))
	for i, key := range keys {
		expiries[i], dumps[i] = pipe.Do(ctx, askExpiry, key), pipe.Dump(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	for i, key := range keys {
		payload, err := dumps[i].Bytes()
		expiry, expiryErr := expiries[i].Int64()
		if errors.Is(err, redis.Nil) || expiry == noKey {
			continue
		}
		var e rdb.Entry
		if err = errors.Join(err, expiryErr); err == nil {
			e, _, err = rdb.ParseDump(payload)
		}
		if err != nil {
			return fmt.Errorf("key %.200q: %w", key, err)
		}
		if e.DB, e.Key, e.HasExpiry = db, []byte(key), expiry != noDeadline; e.HasExpiry {
			if e.ExpiresAt = expiry; !s.hasDeadlines {
				e.ExpiresAt += clock.Val().UnixMilli()
			}
		}
		if err := s.out.WriteEntry(&e); err != nil {
			return err
		}
	}
	return nil
}
