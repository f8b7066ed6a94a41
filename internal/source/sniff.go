package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/rdbtool/rdbtool/internal/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

// headSize is how much of a file its kind is judged by.
const headSize = 4096

var (
	// Editors put a byte-order mark or blank lines first; mending removes them.
	logStart      = regexp.MustCompile(`^\x{feff}?\s*(#[^\n]*\n\s*)*(#TS:|\*\d*(\r?\n|\r?$))`)
	configLine    = regexp.MustCompile(`(?im)^(# (redis|valkey) configuration|(bind|port|dir|save|appendonly|dbfilename|maxmemory|daemonize) \S)`)
	manifestLine  = regexp.MustCompile(`(?m)^file \S.* seq \d+ type [bih]`)
	inlineCommand = regexp.MustCompile(`(?i)^\s*(select|set|hset|hmset|rpush|lpush|sadd|zadd|del|multi) `)
)

// sniff tells a source's kind from its first bytes. Only where they say
// nothing does the name count, so that a log damaged at its start is still a log.
func sniff(head []byte, name string, expectLog bool) (Kind, error) {
	namedLog := strings.Contains(strings.ToLower(name), ".aof") && !strings.Contains(name, ".rdb")
	_, err := rdb.NewReader(bytes.NewReader(head))
	switch {
	case len(head) == 0 && (namedLog || expectLog):
		return Log, nil
	case len(head) == 0 && strings.Contains(name, ".jsonl"):
		return JSONLines, nil
	case len(head) == 0:
		return 0, errors.New("it is empty (cut short at offset 0), and even a snapshot with no keys has a header: the save or the copy did not finish")
	case !errors.Is(err, rdb.ErrNotSnapshot):
		return Snapshot, nil
	case logStart.Match(head):
		return Log, nil
	case jsonl.Recognize(head):
		return JSONLines, nil
	}
	if what := looksLike(head); what != "" {
		return 0, fmt.Errorf("this is no snapshot, log or JSON lines: it looks like %s", what)
	}
	if namedLog || expectLog {
		return Log, nil
	}
	return 0, fmt.Errorf("%w; it starts with %q", err, head[:min(len(head), 16)])
}

func looksLike(head []byte) string {
	has := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	mediaType, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch {
	case len(head) > 262 && string(head[257:262]) == "ustar":
		return "a tar archive; unpack it first"
	case mediaType == "application/zip":
		return "a zip archive; unpack it first"
	case has("BZh"), has("\xfd7zXZ\x00"), has("\x04\x22\x4d\x18"), has("7z\xbc\xaf"), compressionOf(head) != "":
		return "a file compressed twice, or with bzip2, xz, lz4 or 7-Zip; unpack it first"
	case mediaType == "text/html", mediaType == "text/xml":
		return "an HTML or XML page, such as the error page of a failed download"
	case has("\xff\xfe"), has("\xfe\xff"):
		return "UTF-16 text, which PowerShell's > makes of any output; copy the file again, byte for byte"
	case has("version https://git-lfs"):
		return "a Git LFS pointer; fetch the real file"
	case has("PAR1"):
		return "a Parquet file"
	case mediaType != "text/plain":
		return ""
	case manifestLine.Match(head):
		return "a log's manifest under another name; give its directory"
	case inlineCommand.Match(head):
		return "commands as they are typed, where a log holds them in RESP"
	case configLine.Match(head):
		return "a server's configuration file (redis.conf); give the directory that its \"dir\" setting names"
	}
	return ""
}

// hasCommands reports whether a file that starts with a snapshot is a log. It
// reads the whole snapshot only if the two ends of the file leave doubt.
func hasCommands(file *io.SectionReader, name string) (bool, error) {
	reader, err := rdb.NewReader(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return false, nil // reading it reports the damage
	}
	var tail [9]byte // the end mark and the checksum
	if _, err := file.ReadAt(tail[:], file.Size()-int64(len(tail))); err != nil {
		return false, err
	}
	inLog, namedLog := reader.Header().InLog, strings.HasSuffix(name, ".aof")
	endsLikeLog, endsLikeSnapshot := bytes.HasSuffix(tail[:], []byte("\r\n")), tail[0] == 0xff
	switch {
	case inLog && (endsLikeLog || namedLog):
		return true, nil
	case endsLikeSnapshot && !inLog && !endsLikeLog && !namedLog:
		return false, nil
	}
	var batch rdb.Batch
	defer batch.Reset()
	for err == nil {
		err = reader.ReadBatch(&batch)
	}
	return errors.Is(err, rdb.ErrCommandsFollow) || inLog && reader.Traits().TrailingBytes > 0, nil
}
