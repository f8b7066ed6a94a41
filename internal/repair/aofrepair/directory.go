package aofrepair

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// maxManifest is how much of a damaged manifest is worth tidying.
const maxManifest = 16 << 20

// onlyPrefix returns the appendfilename of the one AOF in dir.
func onlyPrefix(tree fsys.Tree, dir string) (string, error) {
	entries, err := tree.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var prefixes []string
	for _, name := range aofname.Manifests(entries) {
		// A server's unfinished manifest does not give the prefix.
		if !strings.HasPrefix(name, aofname.Unfinished) {
			prefixes = append(prefixes, strings.TrimSuffix(name, aof.ManifestSuffix))
		}
	}
	if len(prefixes) == 0 {
		for _, e := range entries {
			if prefix, _, kind := aofname.Parse(e.Name()); kind != "" && !slices.Contains(prefixes, prefix) {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	switch len(prefixes) {
	case 0:
		return "", fmt.Errorf("%q: %w", dir, ErrNoAOF)
	case 1:
		return prefixes[0], nil
	}
	return "", fmt.Errorf("%q holds the AOFs %q; name one by its manifest, even if that is missing", dir, prefixes)
}

// A directory is the files of one AOF, as the disk has them.
type directory struct {
	tree  fsys.Tree
	path  string
	sizes map[string]int64    // of every entry
	parts []aof.ManifestEntry // the base and incr files: bases first, each kind by seq
}

func readDirectory(tree fsys.Tree, path, prefix string) (*directory, error) {
	entries, err := tree.ReadDir(path)
	if err != nil {
		return nil, err
	}
	d := &directory{tree: tree, path: path, sizes: map[string]int64{}}
	for _, e := range entries {
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		d.sizes[e.Name()] = info.Size()
		if of, seq, kind := aofname.Parse(e.Name()); kind != "" && of == prefix {
			d.parts = append(d.parts, aof.ManifestEntry{Name: e.Name(), Seq: seq, Type: aof.PartType(kind[0])})
		} else if e.Name() == prefix {
			// The single file of an older server, moved in as the first base.
			d.parts = append(d.parts, aof.ManifestEntry{Name: prefix, Seq: 1, Type: aof.Base})
		}
	}
	slices.SortFunc(d.parts, func(a, b aof.ManifestEntry) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Seq, b.Seq))
	})
	return d, nil
}

func (d *directory) has(e aof.ManifestEntry) bool {
	_, ok := d.sizes[e.Name]
	return ok
}

// doubt says why the files on the disk may not be one whole AOF in their order.
// It is empty if they are.
func (d *directory) doubt() string {
	if len(d.parts) == 0 || d.parts[0].Type != aof.Base {
		return "there is no base"
	}
	base, increments := d.parts[0], d.parts[1:]
	if len(increments) == 0 {
		return ""
	}
	first := increments[0]
	switch {
	case first.Type == aof.Base:
		return fmt.Sprintf("%q and %q are both bases, and the names do not show which files follow which", base.Name, first.Name)
	case first.Seq < base.Seq && len(increments) > 1:
		return fmt.Sprintf("%q may be older than the base %q", first.Name, base.Name)
	case base.Seq == 1 && first.Seq > 1:
		return fmt.Sprintf("a file is missing before %q", first.Name)
	}
	for i, e := range increments {
		if e.Seq != first.Seq+int64(i) {
			return fmt.Sprintf("a file is missing before %q", e.Name)
		}
	}
	return ""
}

// readManifest returns the manifest, and what is wrong with it if anything is.
// There is no manifest if undoing an editor's work does not make it readable.
func (d *directory) readManifest(name string) (m *aof.Manifest, problem string, err error) {
	file, _, err := fsys.OpenIn(d.tree, d.path, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "the manifest is missing", nil
	case errors.Is(err, fsys.ErrNotPlain):
		return nil, "the manifest is " + err.Error(), nil
	case err != nil:
		return nil, "", err
	}
	defer func() { _ = file.Close() }()
	m, err = aof.ParseManifest(file)
	damage, damaged := errors.AsType[*aof.FormatError](err)
	if !damaged {
		return m, "", err
	}
	text, err := io.ReadAll(io.NewSectionReader(file, 0, maxManifest))
	if err != nil {
		return nil, "", err
	}
	var tidy bytes.Buffer
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte(resp.ByteOrderMark))) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			tidy.Write(line)
			tidy.WriteByte('\n')
		}
	}
	m, _ = aof.ParseManifest(&tidy) // the first error is the one to report
	return m, damage.Err.Error(), nil
}

// correction says how the manifest is shown to be wrong by a whole AOF on the
// disk. It is empty if the manifest stands.
func (d *directory) correction(m *aof.Manifest) string {
	if d.doubt() != "" {
		return ""
	}
	live := m.Live()
	if !slices.ContainsFunc(live, d.has) && d.parts[0].Seq > live[0].Seq {
		return "the manifest is older than the files"
	}
	var problem string
	for _, e := range live {
		// Each listed file needs its counterpart, or the disk holds some other AOF.
		i := slices.IndexFunc(d.parts, func(p aof.ManifestEntry) bool { return p.Type == e.Type && p.Seq == e.Seq })
		if i < 0 || d.has(e) && d.parts[i].Name != e.Name {
			return ""
		}
		if !d.has(e) {
			problem = fmt.Sprintf("the manifest has %q for %q", e.Name, d.parts[i].Name)
		}
	}
	last := live[len(live)-1]
	for _, p := range d.parts {
		if problem != "" || p.Type == last.Type && p.Seq == last.Seq {
			break
		}
		if slices.Contains(m.Entries, aof.ManifestEntry{Name: p.Name, Seq: p.Seq, Type: aof.History}) {
			return ""
		}
		if !slices.Contains(live, p) {
			problem = fmt.Sprintf("the manifest leaves out %q", p.Name)
		}
	}
	return problem
}

// openDirectory settles which files make up the AOF, and opens them.
func (p *Plan) openDirectory(path, prefix string) error {
	d, err := readDirectory(p.tree, path, prefix)
	if err != nil {
		return err
	}
	name := prefix + aof.ManifestSuffix
	p.ManifestPath = fsys.Join(path, name)
	if _, exists := d.sizes[name]; !exists && !slices.ContainsFunc(d.parts, func(e aof.ManifestEntry) bool { return e.Name != prefix }) {
		return fmt.Errorf("%q: %w", path, ErrNoAOF)
	}
	m, problem, err := d.readManifest(name)
	if err != nil {
		return err
	}
	manifest := Finding{Kind: RebuiltManifest, Range: Range{File: name, End: d.sizes[name]}, part: -1}
	entries := d.parts
	if m == nil {
		if doubt := d.doubt(); doubt != "" {
			manifest.Kind, manifest.Unrepairable = UncertainOrder, true
			manifest.Cause = problem + ", and it cannot be rebuilt: " + doubt
			p.Findings = append(p.Findings, manifest)
			return nil
		}
		if len(entries) == 1 { // a running server has a file to append to
			problem += ", and no file follows the base: one is lost, unless nothing was ever appended"
			entries = append(entries, IncrFile(prefix, entries[0].Seq))
		}
	} else if correction := d.correction(m); correction != "" {
		problem = correction
	} else {
		live := m.Live()
		entries = p.withUnlisted(live, UnlistedFiles(p.tree, path, prefix, m, live[len(live)-1]), prefix)
	}
	if problem != "" {
		manifest.Cause = problem
		p.Findings = append(p.Findings, manifest)
	}
	return p.openFiles(path, entries)
}

// withUnlisted adds the later files to those of the manifest. One missing file stands for each gap in their numbers.
func (p *Plan) withUnlisted(entries, later []aof.ManifestEntry, prefix string) []aof.ManifestEntry {
	for i, part := range later {
		if last := entries[len(entries)-1]; last.Type == aof.Incremental && part.Seq > last.Seq+1 {
			entries = append(entries, IncrFile(prefix, last.Seq+1))
		}
		if i == 0 {
			p.addWholeFile(UnlistedFile, len(entries), part.Name, "the manifest stops before this file, so a server ignores it")
		}
		entries = append(entries, part)
	}
	return entries
}

func (p *Plan) openFiles(dir string, entries []aof.ManifestEntry) error {
	for i, e := range entries {
		part := Part{Name: e.Name, Path: fsys.Join(dir, e.Name), entry: e, data: strings.NewReader("")}
		switch file, info, err := fsys.OpenIn(p.tree, dir, e.Name); {
		case errors.Is(err, fs.ErrNotExist):
			p.addWholeFile(MissingFile, i, e.Name, "the file is missing, with all that it held")
		case errors.Is(err, fsys.ErrNotPlain):
			return &aof.FormatError{File: part.Path, Err: err}
		case err != nil:
			return err
		default:
			if info.Size() == 0 && strings.HasSuffix(e.Name, ".rdb") {
				p.addWholeFile(MissingFile, i, e.Name, ErrEmptyBase.Error())
			}
			p.files = append(p.files, file)
			part.data, part.Size, part.modTime = file, info.Size(), info.ModTime()
		}
		p.Parts = append(p.Parts, part)
	}
	return nil
}

// addWholeFile records a choice between stopping before a file and going on.
func (p *Plan) addWholeFile(kind Kind, part int, name, cause string) {
	p.Findings = append(p.Findings, Finding{
		Kind: kind, Range: Range{File: name}, Cause: cause, NeedsChoice: true, part: part, drops: true,
	})
}
