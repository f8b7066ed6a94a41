package main

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func packedWith(t *testing.T, format, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := map[string]func() io.WriteCloser{
		"gzip": func() io.WriteCloser { return gzip.NewWriter(&out) },
		"zlib": func() io.WriteCloser { return zlib.NewWriter(&out) },
		"LZ4":  func() io.WriteCloser { return lz4.NewWriter(&out) },
		"zstd": func() io.WriteCloser {
			w, err := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
			succeed(t, err)
			return w
		},
		"base64": func() io.WriteCloser { return base64.NewEncoder(base64.StdEncoding, &out) },
	}[format]()
	_, err := io.WriteString(w, text)
	succeed(t, err, w.Close())
	return out.String()
}

func TestGetOpensValues(t *testing.T) {
	t.Parallel()
	const document = `{"b":[1,{},"x\"y` + "\u202e" + `"],"a":null}`
	const indented = "{\n  \"b\": [\n    1,\n    {},\n    \"x\\\"y\\u202e\"\n  ],\n  \"a\": null\n}\n"
	image := "\x89PNG\r\n\x1a\n" + strings.Repeat("\x00\xfe", 50_000)
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll([][]string{
		{"SET", "json", document}, {"SET", "image", image}, {"RPUSH", "images", image}, {"SET", "like zlib", "x^2 + y^2 = 1"},
		{"SET", "cut", packedWith(t, "gzip", strings.Repeat(document, 9))[:30]},
		{"HSET", "hash", "plain", "7", "packed", packedWith(t, "zlib", document)},
		{"EVAL", "redis.call('SET', 'msgpack', cmsgpack.pack({'ann', -300, 1.5, true, {id = 70000}}))", "0"},
		{"EVAL", "for i = 1, 50001 do redis.call('ZADD', 'ranking', i, 'm' .. i) end", "0"},
		{"EVAL", "for i = 1, 5000 do redis.call('PFADD', 'visitors', i); redis.call('RPUSH', 'list', i) end", "0"},
	})
	formats := []string{"gzip", "zlib", "zstd", "LZ4"}
	for _, format := range formats {
		server.Do("SET", format, packedWith(t, format, document))
	}
	path := server.Save()
	count := server.Do("EVAL", "return tostring(redis.call('PFCOUNT', 'visitors'))", "0").Text

	rdbtool(t, "get", path, "json").exits(0).prints("\n\n" + indented)
	for _, format := range formats {
		rdbtool(t, "get", path, format).exits(0).prints("Opened "+format, indented)
	}
	rdbtool(t, "get", path, "msgpack").exits(0).prints("MessagePack", "  -300,\n  1.5,\n  true,\n", `"id": 70000`)
	rdbtool(t, "get", path, "visitors").exits(0).prints("HyperLogLog, count "+count, "|HYLL")
	rdbtool(t, "get", path, "like zlib").exits(0).prints("\n\n\"x^2 + y^2 = 1\"")
	rdbtool(t, "get", path, "cut").exits(0).prints("Not opened: gzip", "1f 8b 08")
	rdbtool(t, "get", path, "hash").exits(0).prints(`"packed"  (zlib, JSON) {"b":[1,{},"x\"y\u202e"]`)
	if o := rdbtool(t, "get", path, "image").exits(0).prints("89 50 4e 47", "|.PNG", "186a0  00 fe 00 fe 00 fe 00 fe  "); o.stderr != "" {
		t.Errorf("into a pipe it says %q", o.stderr)
	}
	rdbtool(t, "get", path, "images").exits(0).prints(strconv.Quote(image))
	rdbtool(t, "get", path, "ranking", "--limit", "2").exits(0).prints("\n\n1      \"m1\"\n2      \"m2\"\n")
	if o := rdbtool(t, "get", path, "image", "--raw").exits(0); o.stdout != image {
		t.Errorf("--raw writes %d other bytes", len(o.stdout))
	}
	rdbtool(t, "get", path, "list", "--raw").exits(exitData).says("--json")
	rdbtool(t, "get", path, "list").exits(0).prints(`4999  "5000"`)
	if o := rdbtool(t, "get", path, "list", "--limit", "2").exits(0).says("--limit 0"); !strings.HasSuffix(o.stdout, "\n\n0     \"1\"\n1     \"2\"\n") {
		t.Errorf("--limit 2 shows %s", o.stdout)
	}

	decoded := rdbtool(t, "dump", path, "--decode").exits(0).prints(
		`"decoded":"zstd+json","value":{"b":[1,{},`, `"decoded":"messagepack","value":["ann",-300,1.5,true,{"id":70000}]}`,
		`"decoded":"hyperloglog","value":{"count":`+count+`}`, `"decoded":"elements","value":{"plain":"7","packed":{"decoded":"zlib+json","value":{"b":`,
		`"type":"list","value":["1","2",`)
	rdbtoolWith(t, strings.NewReader(decoded.stdout), "convert", "-", "-o", scratch(t, "x.rdb")).exits(exitData).says("--decode")
}

func TestPrintedNamesCanBeGivenBack(t *testing.T) {
	t.Parallel()
	for name, printed := range map[string][]string{
		"\xd3\xc3\xbb\xa7:[1]": {`\xd3û\xa7:[1]`, `\xd3\xc3\xbb\xa7:[1]`, `"\xd3\xc3\xbb\xa7:[1]"`, "base64:08O7pzpbMV0="},
		"a\nb\u200b\\\"":       {`a\nb\u200b\\"`, `a\nb\u200b\\\"`},
		`dir\new`:              {`dir\\new`},
	} {
		path := writeAOF(t, "SET "+name+" wanted", "SET other v")
		rdbtool(t, "inspect", path).exits(0).prints(printed[0])
		for _, text := range printed {
			for _, args := range [][]string{{"get", path, text}, {"dump", path, "--match", text}, {"aof", "log", path, "--key", text}} {
				if o := rdbtool(t, args...).exits(0).prints("wanted"); strings.Contains(o.stdout, "other") {
					t.Errorf("%q picks too much: %s", args, o.stdout)
				}
			}
		}
	}
	rdbtool(t, "dump", writeAOF(t, "SET \xd3\xc3\x2a:1 wanted"), "--match", `\xd3\xc3\x2a:*`).exits(0).prints("wanted")
}

func TestHints(t *testing.T) {
	t.Parallel()
	rdbtool(t, "aof", "repair", "--help").exits(0).prints("--undo-flush[=N]  ")
	rdbtool(t, "restore", "x.rdb", "unix://"+scratch(t, "socket"), "--key", "user:1").exits(exitTrouble).says("TLS", "--match")
}

func TestGrep(t *testing.T) {
	t.Parallel()
	const mail = "ann@example.com"
	text := strings.Repeat("To whom it may concern. ", 20) + mail + ", again " + mail
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	want := map[string][]string{
		"plain  value: " + mail:                 {"SET", "plain", mail},
		"hash  field mail: " + mail:             {"HSET", "hash", "name", "Ann", "mail", mail},
		"index  field name: " + mail:            {"HSET", "index", mail, "7"},
		"list  item 1: to " + mail:              {"RPUSH", "list", "bo@example.com", "to " + mail},
		"set  member: " + mail:                  {"SADD", "set", mail},
		"zset  member: " + mail:                 {"ZADD", "zset", "1", mail},
		"array  item 40: " + mail:               {"ARSET", "array", "40", mail},
		"stream  entry 5-1 field to: " + mail:   {"XADD", "stream", "5-1", "to", mail},
		"vectors  module data: " + mail:         {"VADD", "vectors", "VALUES", "2", "1", "0", mail},
		`pickle\xff  value: \x80\x04\x8c\x0f`:   {"SET", "pickle\xff", "\x80\x04\x8c\x0f" + mail + "\x94."},
		`escaped  value (JSON): {"to":"` + mail: {"SET", "escaped", `{"to":"ann\u0040example.com"}`},
		"celery  value (base64, gzip): ":        {"SET", "celery", `{"body":"` + packedWith(t, "base64", packedWith(t, "gzip", text)) + `"}`},
		"token  value (base64): ":               {"SET", "token", "Bearer e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"`+mail+`"}`)) + ".sig"},
	}
	for _, format := range []string{"gzip", "zlib", "zstd", "LZ4", "base64"} {
		want[fmt.Sprintf("%s  value (%[1]s): …", format)] = []string{"SET", format, packedWith(t, format, text)}
	}
	for _, command := range want {
		server.Do(command...)
	}
	server.DoAll([][]string{{"SET", "capitals", "ANN@Example.com \u212aelvin"}, {"SET", "annxexample.com", "ann@examplexcom"}})
	path := server.Save()

	found := rdbtool(t, "grep", "-F", mail, path).exits(0)
	for line := range want {
		found.prints("db 0  " + line)
	}
	for args, count := range map[string]int{
		"-F " + mail: len(want), "-iF " + mail: len(want) + 1, mail: len(want) + 1, "-F --type hash " + mail: 2, "-i kelvin": 1,
		"^(bo|ann)@.*m$ --match l?st": 1, "-l example --match list": 1, "example --match list": 2, "-F \x8c\x0f": 1,
	} {
		if o := rdbtool(t, append([]string{"grep", "-c"}, append(strings.Split(args, " "), path)...)...).exits(0); o.stdout != fmt.Sprintln(count) {
			t.Errorf("%s counts %s, want %d", args, o.stdout, count)
		}
	}
	rdbtool(t, "grep", "--json", "-F", mail, path, path).exits(0).prints(
		`"key":"stream","type":"stream","source":`, `"place":"field","entry":"5-1","field":"to","match":"`+mail, `"key":"base64:cGlja2xl/w=="`)
	list := writeFile(t, scratch(t, "keys.txt"), []byte(rdbtool(t, "grep", "-lF", mail, path).exits(0).stdout))
	if o := rdbtool(t, "dump", path, "--keys-from", list).exits(0); strings.Count(o.stdout, "\n") != len(want) {
		t.Errorf("the list selects:\n%s", o.stdout)
	}
	if o := rdbtool(t, "grep", "nobody", path).exits(exitData); o.stdout+o.stderr != "" {
		t.Errorf("without a match it prints %q and %q", o.stdout, o.stderr)
	}
	rdbtool(t, "grep", "(", path).exits(exitTrouble).says("-F")

	server.Do("SET", "bomb", packedWith(t, "zstd", strings.Repeat("\x00", 65<<20)))
	server.Do("SET", "cut", packedWith(t, "gzip", text)[:40])
	path = server.Save()
	rdbtool(t, "grep", "-cF", mail, path).exits(exitData).prints(fmt.Sprintln(len(want))).says("2 values could not be opened", "--allow-loss")
	rdbtool(t, "grep", "-F", mail, path, "--allow-loss", "--exclude", "cut").exits(0).says("1 value", `"bomb"`, "64 MiB")
}

func TestGrepFindsTextInEveryEncoding(t *testing.T) {
	t.Parallel()
	const number = "-31337"
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	filler, noise := strings.Repeat("filler ", 30), make([]byte, 9<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	commands := [][]string{
		{"SET", "integer", number}, {"SET", "lzf", filler + number + filler}, {"SADD", "intset", "1", number}, {"SADD", "packed set", "a", number},
		{"SADD", "set", filler, number}, {"RPUSH", "list", filler, number}, {"HSET", "packed field", number, "v"}, {"HSET", "packed hash", "f", number},
		{"HSET", "hash", "long", filler, "f", number}, {"HSETEX", "field TTL", "EX", "9999", "FIELDS", "1", "f", number},
		{"ZADD", "packed zset", "1", number}, {"ZADD", "zset", "1", filler, "2", number}, {"ARSET", "array", "3", number},
		{"XADD", "stream field", "1-1", number, "v"}, {"XADD", "stream value", "1-1", "f", number},
		{"SET", "huge", string(noise[:8<<20-3]) + number + string(noise[8<<20:])},
		{"SET", "huge lzf", strings.Repeat("x", 8<<20-3) + number + filler},
	}
	server.DoAll(commands)
	found := rdbtool(t, "grep", "-lF", "--", number, server.Save()).exits(0)
	for _, command := range commands {
		if !strings.Contains("\n"+found.stdout, "\n"+command[1]+"\n") {
			t.Errorf("%q is not among:\n%s", command[1], found.stdout)
		}
	}
}

func TestGrepSucceedsAmongNoiseAndCutBase64(t *testing.T) {
	t.Parallel()
	const mail = "ann@example.com"
	random := rand.NewChaCha8([32]byte{})
	noise := func(size int) string {
		data := make([]byte, size)
		_, _ = random.Read(data)
		return string(data)
	}
	push := []string{"RPUSH", "noise"}
	for range 5000 {
		push = append(push, "\x78\x9c"+noise(62), "\x78\x01"+noise(600))
	}
	for range 200 {
		push = append(push, "\x1f\x8b\x08"+noise(13))
	}
	text := "to " + mail + fmt.Sprintf(" %x", noise(2000))
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll([][]string{push, {"SET", "short zlib", packedWith(t, "zlib", "a letter to "+mail+" and the others")[:38]}})
	if o := rdbtool(t, "grep", "-lF", mail, server.Save()).exits(0); o.stdout != "short zlib\n" || o.stderr != "" {
		t.Errorf("it prints %q and %q", o.stdout, o.stderr)
	}

	for size := 400; size < 404; size++ {
		for _, inside := range []string{text, packedWith(t, "gzip", text)} {
			server.Do("RPUSH", "log", "sent "+packedWith(t, "base64", inside)[:size]+"...")
		}
	}
	server.Do("SET", "plain", "bo@example.com")
	path := server.Save()
	rdbtool(t, "grep", "-cF", mail, path, "--match", "log").exits(0).prints("8\n")
	rdbtool(t, "grep", "-lF", "bo@example.com", path).exits(0).prints("plain").says("Searched 4 values", `"log"`)

	server.Do("SET", "cut zlib", packedWith(t, "zlib", text)[:1000])
	rdbtool(t, "grep", "-lF", "bo@example.com", server.Save()).exits(exitData).says("1 value could not be opened", `"cut zlib"`)
}
