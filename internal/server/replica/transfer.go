package replica

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const endMarkSize = 40

// CopyRDB writes the server's RDB to w, and takes no commands after it. Meanwhile it holds up no shutdown or failover.
func CopyRDB(ctx context.Context, node live.Node, info live.Info, w io.Writer, report func(string)) error {
	var (
		failover failoverGuard
		watching sync.WaitGroup
	)
	copying, stop := context.WithCancelCause(ctx)
	watching.Go(func() {
		stop(watchInfo(copying, node, infoInterval, func(_ time.Time, info live.Info) error {
			failover.abort(copying, node, info, report)
			if isShuttingDown(info) && retry.Sleep(copying, shutdownGrace) {
				return fmt.Errorf("%s: %w, and this backup will not hold it up; run it again when the server is back", node, errShuttingDown)
			}
			return nil
		}))
	})
	err := copyRDB(copying, node, info, w)
	stop(err)
	watching.Wait()

	// A FAILOVER that came after the last look would go on waiting, also after an interrupt.
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefTimeout)
	defer cancel()
	if last, err := node.Info(brief); err == nil {
		failover.abort(brief, node, last, report)
	}
	if err != nil {
		return context.Cause(copying) // the first failure
	}
	return nil
}

func copyRDB(ctx context.Context, node live.Node, info live.Info, w io.Writer) error {
	// With rdb-only the server keeps no commands for this link. It still lists it as a replica.
	l, err := Dial(ctx, node, info, []string{"rdb-only", "1"})
	if err != nil {
		return err
	}
	defer l.Close()
	if _, _, err := l.Sync(Position{}); err != nil {
		return err
	}
	data, err := l.RDB()
	if err == nil {
		_, err = io.Copy(w, data)
	}
	return err
}

// RDB returns the bytes of the RDB that follows a full sync. A server
// with a disk states its size; one without ends it with a random mark.
func (l *Link) RDB() (io.Reader, error) {
	if l.channel != nil {
		return l.channel.RDB()
	}
	header := l.rdbHeader
	if header == "" {
		var err error
		if header, err = l.line(); err != nil {
			return nil, err
		}
	}
	if mark, ok := strings.CutPrefix(header, "$EOF:"); ok && len(mark) == endMarkSize {
		return &markedReader{in: l.in, mark: []byte(mark)}, nil
	}
	if size, err := strconv.ParseInt(header[1:], 10, 64); header[0] == '$' && err == nil && size >= 0 {
		return io.LimitReader(l.in, size), nil
	}
	return nil, l.failed(fmt.Errorf("the server sent %.200q in place of an RDB", header))
}

// A markedReader reads up to a mark, and consumes nothing after it.
type markedReader struct {
	in    *bufio.Reader
	mark  []byte
	ready int // buffered bytes that are known to precede the mark
	ended bool
}

func (r *markedReader) Read(p []byte) (int, error) {
	if r.ready == 0 && !r.ended {
		if _, err := r.in.Peek(len(r.mark)); err != nil {
			return 0, err
		}
		buffered, _ := r.in.Peek(r.in.Buffered())
		if r.ready = bytes.Index(buffered, r.mark); r.ready < 0 {
			r.ready = len(buffered) - len(r.mark) + 1
		} else if r.ready == 0 {
			r.ended = true
			_, _ = r.in.Discard(len(r.mark))
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(len(p), r.ready)])
	r.ready -= n
	return n, err
}
