// Package page draws a report as one HTML page that loads nothing. It is built of nodes, since a
// program that can run a template keeps every method of every type, and is a fifth larger.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

var (
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// tile is a prefix as the script needs it.
type tile struct {
	Name        string      `json:"name"`
	Keys        int64       `json:"keys"`
	WithTTL     int64       `json:"withTTL"`
	Memory      int64       `json:"memory"`
	Size        string      `json:"size"`
	Approximate bool        `json:"approximate,omitempty"`
	Change      *tileChange `json:"change,omitempty"`
	Children    []tile      `json:"children,omitempty"`
}

func tileOf(p report.Prefix) tile {
	t := tile{name(p.Prefix), p.Keys, p.WithTTL, p.Memory, display.Size(p.Memory), p.Approximate, nil, nil}
	for _, child := range p.Children {
		t.Children = append(t.Children, tileOf(child))
	}
	return t
}

type page struct{ *report.Report }

// Write writes the page.
func Write(w io.Writer, r *report.Report) error {
	// Marshal escapes angle brackets, so no name can end the script element.
	tree, err := json.Marshal(page{r}.tree())
	if err != nil {
		return err
	}
	p, hash := page{r}, sha256.Sum256([]byte(script))
	policy := "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
	title := display.Escape(r.Sources[0].Name)
	header := h.Header(h.H1(g.Text(title)), h.P(description(r.Sources[0])))
	if p.hasSeveralSources() {
		title, header = title+" and others", h.Header(h.H1(g.Textf("%d sources", len(r.Sources))))
	}
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(h.Meta(h.Charset("utf-8")), h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(policy)), h.Link(h.Rel("icon"), h.Href("data:,")),
			h.TitleEl(g.Text(title+" - rdbtool inspect")), h.StyleEl(g.Raw(style))),
		h.Body(header, p.figures(), p.sections(), g.Map(r.Sources, aofSection),
			h.Footer(h.Class("quiet"), g.Text("Made by rdbtool inspect. This page holds key names but no values.")),
			h.Script(h.Type("application/json"), h.ID("tree"), g.Raw(string(tree))), h.Script(g.Raw(script))),
	)).Render(w)
}

func (p page) hasSeveralSources() bool { return len(p.Sources) > 1 }

func description(s *report.Source) g.Node { return g.Text(strings.Join(s.Describe(), " · ")) }

func (p page) figures() g.Node {
	figure := func(value, label string) g.Node { return g.Group{h.B(g.Text(value)), g.Text(label)} }
	findings, noun, _ := strings.Cut(display.Count(int64(len(p.Findings)), "finding"), " ")
	return h.Div(h.Class("figures"), h.Div(figure(display.Size(p.Memory), "estimated on "+p.Targets())), h.Div(figure(display.Number(p.Keys), "keys")),
		h.Div(figure(report.Share(p.WithTTL, p.Keys), "with a TTL")), h.Div(figure(display.Number(p.Expired), "expired")),
		h.Div(g.If(len(p.Findings) > 0, h.Class("warn")), figure(findings, noun)))
}

func (p page) sections() g.Group {
	var sources, types g.Group
	for i, s := range p.Sources {
		sources = append(sources, h.Tr(indexCell(i+1), keyCell(report.Name(s.Name)), h.Td(h.Class("quiet"), description(s)), p.sums(s.Totals)))
	}
	for _, t := range p.Types {
		types = append(types, g.Map(t.Encodings, func(e report.Encoding) g.Node { return h.Tr(cell(t.Type), cell(e.Encoding), p.sums(e.Totals)) }))
	}
	modules := g.Map(p.Modules, func(m report.Module) g.Node { return h.Tr(cell(m.Module), sizeCell(m.Stored), p.sums(m.Totals)) })
	databases := g.Map(p.Databases, func(d report.Database) g.Node { return h.Tr(cell(strconv.Itoa(d.DB)), p.sums(d.Totals)) })
	return g.Group{
		p.growthSections(),
		section(len(p.Findings) > 0, "Findings", h.ID("findings"), g.Map(p.Findings, finding)),
		section(p.hasSeveralSources(), "Sources", table(">#|Source|File"+sumHeads, sources)),
		p.groupSection(),
		section(p.Keys > 0 && p.Growth == nil, "Memory by prefix", h.Nav(h.ID("trail"), h.Aria("label", "Prefix path")), h.Div(h.ID("treemap")),
			note("Click a prefix to open it. * stands for an id or for many rare names, and ~ marks an approximate figure."),
			table("Prefix"+sumHeads, nil, h.ID("prefixes"))),
		section(p.WithTTL > 0, "Expiry timeline",
			note("Keys by the time that they had left when the data was written. Later columns span more time."), binChart(p.Timeline)),
		section(len(p.Idle) > 0, "Idle time", binChart(p.Idle)),
		section(len(p.Frequency) > 0, "Access frequency (LFU counter)", binChart(p.Frequency)),
		section(len(p.LargestByMemory) > 0, "Largest keys by memory", h.ID("largest"), p.keys(p.LargestByMemory)),
		section(len(p.LargestByElements) > 0, "Largest keys by elements", p.keys(p.LargestByElements)),
		section(p.Keys > 0, "Types and encodings", table("Type|Encoding"+sumHeads, types)),
		section(len(modules) > 0, "Modules", table("Module|>Stored"+sumHeads, modules)),
		section(p.Keys > 0, "Databases", table("DB"+sumHeads, databases),
			note("This includes "+display.Size(p.TableBytes)+" for the tables that find the keys.")),
		g.Map(p.SearchIndexes, p.searchIndex),
		section(p.OpaqueSearchIndexes, "Search data", h.P(g.Text("There is search data in a layout that rdbtool cannot read."))),
	}
}

func (p page) searchIndex(x report.SearchIndex) g.Node {
	title := "Search index " + name(x.Name)
	if p.hasSeveralSources() {
		title += " in source " + strconv.Itoa(x.Source+1)
	}
	return section(true, title, note(x.Describe()), table("Field|Path|Definition", g.Map(x.Schema, func(f report.SearchField) g.Node {
		return h.Tr(keyCell(f.Name), g.If(f.Path == "", h.Td()), g.If(f.Path != "", keyCell(f.Path)), cell(f.Definition))
	})))
}

func finding(f report.Finding) g.Node {
	examples := g.Map(f.Examples, func(n report.Name) g.Node { return g.Group{h.Code(h.Class("key"), g.Text(name(n))), g.Text(" ")} })
	return h.Article(h.H3(g.Text(f.ID)),
		h.Div(h.P(g.Text(f.Evidence)), g.If(len(examples) > 0, h.P(examples)), note(f.Cure), h.Pre(g.Text(f.Command))))
}

const sumHeads = "|>Keys|>With TTL|>Memory|Share"

func (p page) sums(t report.Totals) g.Node {
	return g.Group{countCell(t.Keys), numberCell(ratio(t.WithTTL, t.Keys), report.Share(t.WithTTL, t.Keys)), sizeCell(t.Memory),
		h.Td(h.Class("share"), h.Data("v", decimal(t.Memory)), h.Span(g.Text(report.Share(t.Memory, p.Memory))), h.Meter(h.Value(ratio(t.Memory, p.Memory))))}
}

func (p page) keys(keys []report.Key) g.Node {
	heads := "Key"
	if p.hasSeveralSources() {
		heads += "|>Source"
	}
	return table(heads+"|>DB|Type|Encoding|>Elements|>Memory|>TTL", g.Map(keys, func(k report.Key) g.Node {
		ttl := "1e99" // a key without one sorts last
		if k.TTL != nil {
			ttl = decimal(*k.TTL)
		}
		return h.Tr(keyCell(k.Name), g.If(p.hasSeveralSources(), indexCell(k.Source+1)), indexCell(k.DB), cell(k.Type), cell(k.Encoding),
			countCell(k.Elements), sizeCell(k.Memory), numberCell(ttl, k.Left()))
	}))
}

func aofSection(s *report.Source) g.Node {
	a := s.AOF
	if a == nil {
		return nil
	}
	files := g.Map(a.Parts, func(f report.Part) g.Node { return h.Tr(keyCell(f.Name), cell(f.Role), sizeCell(f.Size)) })
	commands := g.Map(a.ByName, func(c report.Command) g.Node { return h.Tr(keyCell(c.Name), countCell(c.Count)) })
	flushes := g.Map(a.Flushes, func(f report.Flush) g.Node {
		return h.Tr(cell(f.What()), indexCell(f.Number), h.Td(g.If(!f.Time.IsZero(), g.Text(display.Time(f.Time)))),
			cell(map[bool]string{true: "yes", false: "no"}[f.Undoable]))
	})
	written := g.Map(a.MostWritten, func(k report.WrittenKey) g.Node {
		return h.Tr(keyCell(k.Name), indexCell(k.DB), numberCell(decimal(k.Writes), map[bool]string{true: "at least "}[k.Approximate]+display.Number(k.Writes)))
	})
	return section(true, "AOF "+display.Escape(s.Name), h.P(g.Text(display.Count(a.Commands, "command")+". "+strings.Join(s.Remarks(), " "))),
		g.Iff(len(a.Writes) > 0, func() g.Node {
			return g.Group{h.H3(g.Text("Writes in each " + report.Span(a.Period) + " (UTC)")), writesChart(a.Writes)}
		}),
		h.Div(h.Class("columns"), table("File|Role|>Size", files), g.If(len(flushes) > 0, table("Flush|>Command|Time|Undoable", flushes)),
			g.If(len(commands) > 0, table("Command|>Count", commands)), g.If(len(written) > 0, table("Most written|>DB|>Writes", written))))
}
