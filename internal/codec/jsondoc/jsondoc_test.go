package jsondoc

import (
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Most of these are the examples of RFC 8949.
var cborExamples = map[string]string{
	"00": "0", "1864": "100", "1bffffffffffffffff": "18446744073709551615", "3903e7": "-1000", "3b7fffffffffffffff": "-9223372036854775808",
	"f90000": "0.0", "f98000": "-0.0", "f93e00": "1.5", "f97bff": "65504.0", "f90001": "5.960464477539063e-08", "f9c400": "-4.0",
	"fa47c35000": "100000.0", "fb3ff199999999999a": "1.1", "fb7e37e43c8800759c": "1e+300",
	"f4": "false", "f5": "true", "f6": "null", "62225c": `"\"\\"`, "62c3bc": `"ü"`, "80": "[]", "a0": "{}",
	"a26162016161820203": `{"b":1,"a":[2,3]}`,
	"d8404201ff":         "[1,255]", "d84542ffff": "[65535]", "d8464401000000": "[1]", "d84748ffffffffffffffff": "[18446744073709551615]",
	"d84841ff": "[-1]", "d84d42feff": "[-2]", "d84e44fdffffff": "[-3]", "d84f48fcffffffffffffff": "[-4]",
	"d85446662e00bcff7b": "[0.1,-1.0,65500.0]", "d85544cdcccc3d": "[0.1]", "d856489a9999999999b93f": "[0.1]", "da0001000042cd3d": "[0.1]",
	// What a document cannot hold, or is cut short.
	"": "", "f97e00": "", "f97c00": "", "f7": "", "4100": "", "a10101": "", "61ff": "", "8201": "", "0000": "", "9f01ff": "",
	"3bffffffffffffffff": "", "d8454100": "", "c100": "", "9bffffffffffffffff": "", strings.Repeat("81", 600) + "00": "",
}

func TestFromCBOR(t *testing.T) {
	for digits, want := range cborExamples {
		data, _ := hex.DecodeString(digits)
		if got, _, err := FromCBOR(data); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%.40s gives %s, %v; want %s", digits, got, err, want)
		}
	}
}

func FuzzCBOR(f *testing.F) {
	for digits := range cborExamples {
		data, _ := hex.DecodeString(digits)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, _, err := FromCBOR(data); err == nil && Check(text) != nil {
			t.Errorf("%x gives %s", data, text)
		}
	})
}

var documents = map[string]string{
	` { "b" : [ 1.50, 1e2, -0 ], "a" : { }, "" : null } `: `{"b":[1.50,1e2,-0],"a":{},"":null}`,
	`"\u00e9\ud83d\ude00\n\/\u0001\ufffd"`:                "\"é😀\\n/\\u0001\ufffd\"",
	`{"a":1,"a":2}`:                                       "", `"\ud83d"`: "", "\"\xff\"": "", `[1,]`: "", strings.Repeat("[", 600) + strings.Repeat("]", 600): "",
}

func TestParse(t *testing.T) {
	for text, want := range documents {
		if root, err := Parse([]byte(text)); (err == nil) != (want != "") || err == nil && string(root.Append(nil)) != want {
			t.Errorf("%.40s: %v; want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range documents {
		f.Add([]byte(text), "$..b[-2:]")
	}
	f.Fuzz(func(t *testing.T, text []byte, pathText string) {
		root, err := Parse(text)
		if err != nil {
			return
		}
		var got, want any
		if json.Unmarshal(text, &want) == nil && (json.Unmarshal(root.Append(nil), &got) != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("%s becomes %s", text, root.Append(nil))
		}
		if path, err := ParsePath(pathText); err == nil {
			matches, _ := path.Find(root)
			path.Nested(matches)
		}
		root.Leaves(func(_, value []byte) {
			if !json.Valid(value) {
				t.Errorf("a leaf is %s", value)
			}
		})
	})
}

func TestPaths(t *testing.T) {
	const document = `{"a":{"b":[10,11,12],"a":1},"c d":2}`
	root, _ := Parse([]byte(document))
	for text, want := range map[string]string{
		"$": document, ".": document, "$.a.a": "1", ".a.a": "1", "a.b[0]": "10", `["a"]['a']`: "1", `$["c d"]`: "2", `$.["c d"]`: "2",
		"$.a.b[-1]": "12", "$.a.b[3]": "", "$.a.b[1:]": "11 12", "$.a.b[:-1]": "10 11", "$.a.b[2:1]": "", "$.a.b[*]": "10 11 12",
		"$.*.a": "1", "$..b[0]": "10", "$..[1]": "11", "$.x.y": "", "$.a.a.a": "",
		"$.a.b[-4]": "refused", "$.a.b.0": "refused", "$[?(@.a)]": "refused", "$.a.b[0,1]": "refused", "$.a.b[::2]": "refused", "": "refused",
		"$..a..b": "refused", "..a": "refused", ".*": "refused", `$["\u0061"]`: "refused", "$a": "refused", "$.c d": "refused", `$["a`: "refused",
	} {
		path, err := ParsePath(text)
		var matches []Match
		if err == nil {
			matches, err = path.Find(root)
		}
		var got []string
		for _, m := range matches {
			got = append(got, string(m.Append(nil)))
		}
		if err != nil {
			got = []string{"refused"}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s finds %s, want %s", text, got, want)
		}
	}
}

func TestMembersKeepTheirOrderAsOthersGo(t *testing.T) {
	const count = 100
	object, want := &Node{Kind: Object}, []string{}
	add := func(name string) {
		object.AddMember(name, &Node{Kind: Number, Text: []byte("0")})
		want = append(want, `"`+name+`":0`)
	}
	for i := range count {
		add(strconv.Itoa(i))
	}
	every, _ := ParsePath("$..*")
	for i := range count {
		name := strconv.Itoa(i * 37 % count)
		object.RemoveMember(object.Member(name), true)
		want = slices.DeleteFunc(want, func(member string) bool { return member == `"`+name+`":0` })
		if i == 0 && len(object.Items) != count {
			t.Error("the other members of a large object were moved")
		}
		if i%9 == 0 {
			add("new" + name)
		}
		for _, n := range []*Node{object, object.Clone()} {
			size, _ := n.Measure()
			if got := string(n.Append(nil)); got != "{"+strings.Join(want, ",")+"}" || n.Len() != len(want) || size == 0 {
				t.Fatalf("without %s it has %d members: %s", name, n.Len(), got)
			}
		}
		if i%40 == 39 {
			if matches, err := every.Find(object); len(matches) != len(want) || err != nil {
				t.Fatalf("%d matches, want %d: %v", len(matches), len(want), err)
			}
		}
	}
}
