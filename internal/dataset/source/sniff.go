package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/filekind"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

// headSize is how much of a file its kind is judged by.
const headSize = 4096

var (
	// Editors put a byte-order mark or blank lines first; repair removes them.
	aofStart      = regexp.MustCompile(`^\x{feff}?\s*(#[^\n]*\n\s*)*(#TS:|\*\d*(\r?\n|\r?$))`)
	anyCommand    = regexp.MustCompile(`\*\d+\r?\n\$\d+\r?\n`)
	configLine    = regexp.MustCompile(`(?im)^(# (redis|valkey) configuration|(bind|port|dir|save|appendonly|dbfilename|maxmemory|daemonize) \S)`)
	manifestLine  = regexp.MustCompile(`(?m)^file \S.* seq \d+ type [bih]`)
	inlineCommand = regexp.MustCompile(`(?i)^\s*(select|set|hset|hmset|rpush|lpush|sadd|zadd|del|multi) `)
)

// sniff tells a source's kind from its first bytes. Only where they say
// nothing does the name count, so that an AOF damaged at its start is still an AOF.
func sniff(head []byte, name string, expectAOF bool) (Kind, error) {
	namedAOF := strings.Contains(strings.ToLower(name), ".aof") && !strings.Contains(name, ".rdb")
	_, err := rdb.NewReader(bytes.NewReader(head))
	switch {
	case len(head) == 0 && namedAOF:
		return AOF, nil
	case len(head) == 0 && strings.Contains(name, ".jsonl"):
		return JSONLines, nil
	case len(head) == 0:
		return 0, errors.New("it is empty (cut short at offset 0), and even an RDB with no keys has a header: the save or the copy did not finish")
	case !errors.Is(err, rdb.ErrNotRDB):
		return RDB, nil
	case aofStart.Match(head):
		return AOF, nil
	case jsonl.Recognize(head):
		return JSONLines, nil
	}
	if what := cmp.Or(binaryKind(head), textKind(head)); what != "" {
		return 0, fmt.Errorf("this is no RDB, AOF or JSON lines: it looks like %s", what)
	}
	if namedAOF || expectAOF {
		return AOF, nil
	}
	return 0, fmt.Errorf("this is no AOF, JSON lines or commands, and %w; it starts with %q", err, head[:min(len(head), 16)])
}

// foreignKind names a file that is no RDB or AOF. Damage can put text at the start of
// one, so text is foreign only if the file also ends in it, and neither end has a command.
func foreignKind(head, tail []byte) string {
	_, err := rdb.NewReader(bytes.NewReader(head))
	switch {
	case len(bytes.TrimSpace(head)) == 0 || !errors.Is(err, rdb.ErrNotRDB) || aofStart.Match(head):
		return ""
	case binaryKind(head) != "":
		return binaryKind(head)
	case !isText(head) || !isText(tail) || anyCommand.Match(head) || anyCommand.Match(tail) || resp.EndsLikeRDB(tail):
		return ""
	case jsonl.Recognize(head):
		return "JSON lines, which rdbtool check and convert read"
	}
	return cmp.Or(textKind(head), "plain text")
}

func isText(b []byte) bool {
	return !slices.ContainsFunc(b, func(c byte) bool { return c < '\t' })
}

// binaryKind is for what is left once a source has been unpacked.
func binaryKind(head []byte) string {
	switch what := filekind.Of(head); what {
	case filekind.Tar:
		return "a tar archive that is damaged, or lies inside another; unpack it first"
	case filekind.Compressed:
		return "a file compressed twice, or with bzip2, xz, lz4 or 7-Zip; unpack it first"
	default:
		return what
	}
}

func textKind(head []byte) string {
	mediaType, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch {
	case mediaType == "text/html", mediaType == "text/xml":
		return "an HTML or XML page, such as the error page of a failed download"
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		return "a Git LFS pointer; fetch the real file"
	case mediaType != "text/plain":
		return ""
	case manifestLine.Match(head):
		return "an AOF's manifest under another name; give its directory"
	case inlineCommand.Match(head) && anyCommand.Match(head):
		return "commands as they are typed and then RESP, as in an AOF that is damaged at its start"
	case inlineCommand.Match(head):
		return "commands as they are typed, where an AOF holds them in RESP. If that is what they are, give them under a name without .aof"
	case configLine.Match(head):
		return "a server's configuration file (redis.conf); give the directory that its \"dir\" setting names"
	}
	return ""
}

// hasCommands reports whether a file that starts with an RDB is an AOF. It
// reads the whole RDB only if the two ends of the file leave doubt.
func hasCommands(file *io.SectionReader, name string) (bool, error) {
	reader, err := rdb.NewReader(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return false, nil // reading it reports the damage
	}
	tail, err := resp.Tail(file, resp.TrailerSize)
	if err != nil {
		return false, err
	}
	inAOF, namedAOF := reader.Header().InAOF, strings.HasSuffix(name, ".aof")
	switch {
	case inAOF && (bytes.HasSuffix(tail, []byte("\r\n")) || namedAOF):
		return true, nil
	case (resp.EndsLikeRDB(tail) || reader.Traits().Compression != "" && !bytes.HasSuffix(tail, []byte("\r\n"))) && !inAOF && !namedAOF:
		return false, nil
	}
	for _, err = range rdb.Entries(context.Background(), reader) {
	}
	return errors.Is(err, rdb.ErrCommandsFollow) || inAOF && reader.Traits().TrailingBytes > 0, nil
}
