package prefix

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestIDsAreFolded(t *testing.T) {
	rules := Rules{Depth: 4}
	for key, want := range map[string]string{
		"user:1001:cart": "user:*:cart",
		"{user17}:v2:s3": "{user*}:v2:s3",
		"session:3f2504e0-4f89-11d3-9a0c-abcdefabcdef":  "session:*",
		"session-aaaaaaaa-bbbb-cccc-dddd-abcdefabcdef":  "session-*",
		"cache:9e107d9d372bb6826bd81d3542a419d6:face":   "cache:*:face",
		"token:xK9mQ2vLp8Zr":                            "token:*",
		"hits:2026-12-30:10.0.0.7":                      "hits:*:*",
		"mail:ann@example.com:inbox":                    "mail:*:inbox",
		"订单:8812:明细":                                    "订单:*:明细",
		"raw:\xff\xfe:i18n":                             "raw:*:i18n",
		"page_12_html":                                  "page_*_html",
		"a:b:c:d:e:f":                                   "a:b:c:d:",
		"query:" + strings.Repeat("long", 20) + ":rows": "query:*:rows",
		"\xd3\xc3\xbb\xa7:17:\xb6\xa9\x86\x5c":          "\xd3\xc3\xbb\xa7:*:\xb6\xa9\x86\x5c",
		"raw:\x91\x7c\x85\xe1":                          "raw:*",
		javaString + "\x00:user:17":                     javaString + "??user:*",
		"":                                              "",
	} {
		if got := string(rules.appendPattern(nil, []byte(key))); got != want {
			t.Errorf("%q folds to %q, want %q", key, got, want)
		}
	}
}

func treeOf(rules Rules, n int, key func(i int) string) *Tree {
	tree := NewTree(rules)
	batch := tree.NewBatch()
	for i := range n {
		batch.Add([]byte(key(i)), Totals{Keys: 1, Memory: 100})
		if i%1000 == 999 {
			tree.Take(batch)
		}
	}
	tree.Take(batch)
	return tree
}

// outline lists the groups depth first, and checks that children add up.
func outline(t *testing.T, groups []Group) (lines []string) {
	t.Helper()
	for _, g := range groups {
		line := fmt.Sprintf("%s %d", g.Prefix, g.Keys)
		if g.Approximate {
			line += "~"
		}
		var sum Totals
		for _, child := range g.Children {
			sum.Add(child.Totals)
		}
		if len(g.Children) > 0 && sum != g.Totals {
			t.Errorf("the children of %s add up to %v, not %v", g.Prefix, sum, g.Totals)
		}
		lines = append(append(lines, line), outline(t, g.Children)...)
	}
	return lines
}

// name formats a number in letters that do not look like an id.
func name(n int) string {
	return strings.Map(func(r rune) rune { return r - '0' + 'g' }, fmt.Sprint(n))
}

func TestGroups(t *testing.T) {
	for _, c := range []struct {
		name  string
		rules Rules
		n     int
		key   func(i int) string
		want  string
	}{
		{"numbers", Rules{Depth: 4}, 300, func(i int) string {
			return fmt.Sprintf([]string{"user:%d:cart", "user:%d:name", "img/%d/thumb"}[i%3], i)
		}, "user:*: 200, user:*:cart 100, user:*:name 100, img/*/thumb 100"},
		{"a few names", Rules{Depth: 4}, 200, func(i int) string {
			return "user:" + name(i/2) + []string{":cart", ":name"}[i%2]
		}, "user:*: 200, user:*:cart 100, user:*:name 100"},
		{"many names", Rules{Depth: 4}, 20000, func(i int) string { return "user:" + name(i) + ":cart" }, "user:*:cart 20000"},
		{"separator", Rules{Separator: []byte("__"), Depth: 1}, 10, func(i int) string { return "a:b__" + name(i) }, "a:b__ 10"},
		{"a prefix among strays", Rules{Depth: 4}, 20000, func(i int) string {
			return []string{"job:1", name(i)}[min(i%4, 1)]
		}, "* 15000, job:* 5000"},
	} {
		if got := strings.Join(outline(t, treeOf(c.rules, c.n, c.key).Groups()), ", "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestALatePrefixIsFoundAndCalledApproximate(t *testing.T) {
	groups := treeOf(Rules{Depth: 4}, 40000, func(i int) string {
		if i >= 20000 && i%100 == 0 {
			return "late:" + name(i)
		}
		return name(i)
	}).Groups()
	if late := groups[1]; late.Prefix != "late:*" || !late.Approximate || late.Keys > 200 || late.Keys < 200-2*admitKeys {
		t.Errorf("got %v", outline(t, groups))
	}
}

func TestMemoryIsBoundedAndResultsRepeat(t *testing.T) {
	var first []Group
	for range 2 {
		random := rand.New(rand.NewPCG(1, 1))
		tree := treeOf(Rules{Depth: 4}, 60000, func(int) string {
			return fmt.Sprintf("%s:%s:%s:%s", name(random.IntN(60)), name(random.IntN(60)), name(random.IntN(60)), name(random.IntN(60)))
		})
		var count func(n *node) int
		count = func(n *node) int {
			sum := len(n.children)
			for _, child := range n.children {
				sum += count(child)
			}
			return sum
		}
		if nodes := count(&tree.root); nodes != tree.nodes || nodes > mostNodes || tree.fanOut == firstFanOut {
			t.Fatalf("%d nodes, counted as %d, with a fan-out of %d", nodes, tree.nodes, tree.fanOut)
		}
		groups := tree.Groups()
		outline(t, groups)
		if first != nil && !reflect.DeepEqual(first, groups) {
			t.Error("two runs differ")
		}
		first = groups
	}
}
