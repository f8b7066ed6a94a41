package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/rdb"
)

// By default Dragonfly saves NAME-summary.dfs, with no keys, and NAME-0000.dfs, NAME-0001.dfs and so on. Each is an RDB.
var dfsName = regexp.MustCompile(`(?s)^(.*)-(summary|\d{4,})\.dfs(?:\.gz|\.zst)?$`)

const dfsSummary = "summary"

func parseDFSName(name string) (save, part string) {
	if m := dfsName.FindStringSubmatch(name); m != nil {
		return m[1], m[2]
	}
	return "", ""
}

// findDragonflyShards takes a summary file, or the directory that holds one.
func findDragonflyShards(tree fsys.Tree, path string) ([]member, error) {
	if isStdin(tree, path) {
		return nil, nil
	}
	if fsys.IsDir(tree, path) {
		summary, err := onlySummary(tree, path)
		if summary == "" {
			return nil, err
		}
		path = summary
	}
	save, part := parseDFSName(filepath.Base(path))
	if part != dfsSummary {
		return nil, nil
	}
	if _, err := tree.Stat(path); err != nil {
		return nil, err
	}
	entries, err := tree.ReadDir(fsys.Dir(path))
	if err != nil {
		return nil, err
	}
	files := map[string]string{} // by part. A plain file sorts before its compressed copy.
	for _, e := range slices.Backward(entries) {
		if name, part := parseDFSName(e.Name()); name == save && part != dfsSummary && part != "" {
			files[part] = fsys.Join(fsys.Dir(path), e.Name())
		}
	}
	return dragonflyMembers(path, save, files)
}

func dragonflyMembers(summary, save string, files map[string]string) ([]member, error) {
	missing := func(i int) error {
		return &Error{summary, fmt.Errorf("its shard file %q is missing\nTo use the others without it, name each of them", fmt.Sprintf("%s-%04d.dfs", save, i))}
	}
	var saveID string
	members := []member{{path: summary, check: func(s *Source) error {
		aux, _ := s.readStart()
		saveID = aux["snapshot-id"]
		switch count, err := strconv.Atoi(aux["shard-count"]); {
		case err != nil: // old releases do not say
			return &Error{summary, uncountedShards(fsys.Join(fsys.Dir(summary), save), len(files), aux["search-index"] != "")}
		case count == len(files):
			return nil
		case count > len(files):
			return missing(len(files))
		default:
			return &Error{summary, fmt.Errorf("it was saved with %s, and %d lie beside it", display.Count(int64(count), "shard file"), len(files))}
		}
	}}}
	for i := range max(len(files), 1) {
		path := files[fmt.Sprintf("%04d", i)]
		if path == "" {
			return nil, missing(i)
		}
		members = append(members, member{path: path, check: func(s *Source) error {
			if aux, _ := s.readStart(); len(aux) > 0 && (aux["snapshot-id"] != saveID || aux["shard-id"] != "" && aux["shard-id"] != strconv.Itoa(i)) {
				return &Error{path, fmt.Errorf("it comes from another save than %q, or from another shard", summary)}
			}
			return nil
		}})
	}
	return members, nil
}

func uncountedShards(save string, found int, hasIndexes bool) error {
	advice := fmt.Sprintf("If all are there, join them: rdbtool convert %s-[0-9]*.dfs* -o dump.rdb", display.Path(save))
	if hasIndexes {
		advice += "\nThat leaves out the search indexes, which only the summary has"
	}
	return fmt.Errorf("it does not say how many shard files were saved, so more than the %d beside it may have been\n%s", found, advice)
}

// onlySummary returns "" if dir has none, and fails if it has other data too.
func onlySummary(tree fsys.Tree, dir string) (summary string, err error) {
	var all []string
	entries, _ := tree.ReadDir(dir) // locate reports it
	for _, e := range entries {
		if _, part := parseDFSName(e.Name()); part == dfsSummary {
			summary, all = fsys.Join(dir, e.Name()), append(all, e.Name())
		} else if part == "" && isDataName(e.Name()) || e.Name() == defaultAOFDir {
			all = append(all, e.Name())
		}
	}
	if summary != "" && len(all) > 1 {
		return "", fmt.Errorf("%q holds several sources: name one of %q", dir, all)
	}
	return summary, nil
}

// largestSummary is how far a pipe or a compressed file is read ahead. A summary has all the scripts of its server.
const largestSummary = 16 << 20

// readStart returns the auxiliary fields that an RDB starts with. If nothing else follows, it also returns the reader, at its end.
func (s *Source) readStart() (aux map[string]string, ended *rdb.Reader) {
	var start io.Reader = bytes.NewReader(s.head)
	if s.unread != nil {
		s.unread.Reader = bufio.NewReaderSize(s.unread.Reader, largestSummary)
		ahead, _ := s.unread.Peek(largestSummary) // the pipe repeats any error
		start = bytes.NewReader(ahead)
	} else if s.stored != nil && s.storedAs == "" {
		start = io.NewSectionReader(s.stored, 0, s.stored.Size())
	}
	aux = map[string]string{}
	r, err := rdb.NewReader(start)
	if err != nil {
		return aux, nil // reading it reports the damage
	}
	for e, err := range rdb.Entries(context.Background(), r) {
		if err != nil || e.Kind != rdb.KindAux {
			return aux, nil
		}
		if e.Value.Size() < headSize {
			value, _ := e.Value.AppendString(nil)
			aux[string(e.Key)] = string(value)
		}
	}
	return aux, r
}

// checkDragonflyFile keeps one file of a save from passing for all of it.
func (s *Source) checkDragonflyFile() error {
	save, part := parseDFSName(filepath.Base(s.Location.Path))
	switch {
	case s.Location.isMember, s.IsServer:
	case part != "":
		s.events.Say(fmt.Sprintf("%q is only one shard file of a Dragonfly save, whose summary is %q.", s.Path, save+"-summary.dfs"))
	case dragonflySign.Match(s.head):
		return s.refuseSummary()
	}
	return nil
}

// dragonflySign finds Dragonfly's version, or one of the two that its old releases claim.
var dragonflySign = regexp.MustCompile(`^REDIS0009(?s:.*)(df-ver|redis-ver.(6\.2\.11|999\.999\.999))`)

// refuseSummary knows a summary by its content. That of an old release looks like a save with no keys.
func (s *Source) refuseSummary() error {
	aux, r := s.readStart()
	switch {
	case aux["shard-count"] != "":
		return &Error{s.Path, errors.New("this is the summary of a Dragonfly save, and holds no keys: give it as NAME-summary.dfs, beside its shard files")}
	case r == nil || aux["shard-id"] != "" || aux["redis-bits"] == "" && aux["df-ver"] == "":
	case r.Header().Fork == rdb.Dragonfly || !r.Traits().Checksummed && !r.Header().InAOF:
		return &Error{s.Path, errors.New("it holds no keys, and may be the summary of a Dragonfly save, whose keys are in the shard files\n" +
			"To join those: rdbtool convert NAME-[0-9]*.dfs -o dump.rdb")}
	}
	return nil
}
