package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const typedCommands = `SET greeting "hello\tworld\x00\xff"
set   quoted 'it\'s "so"'

PING
HSET user:1 name Ann "home town" ""
RPUSH list a b"c d"
INCRBYFLOAT price 10.5
GET greeting
SELECT 3
MULTI
ZADD z 1 a 2.5 b
SADD s x y
EXEC
SET timed 1 PXAT 4102444800000
SET gone 1
EXPIRE gone -1
INCR gone
SETNX timed 2
XADD stream 1-1 f v`

func TestTypedCommandsGiveWhatTheyGiveAServer(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	cli, err := server.Kind.Program("cli")
	succeed(t, err)
	pipe := exec.Command(cli, "-s", server.Socket, "--pipe")
	pipe.Stdin = strings.NewReader(typedCommands)
	if out, err := pipe.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := server.State()

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write([]byte(typedCommands))
	succeed(t, err)
	succeed(t, packer.Close())
	for _, text := range []string{typedCommands, "\ufeff\r\n" + strings.ReplaceAll(typedCommands, "\n", " \r\n") + "\r\n", packed.String()} {
		for _, path := range []string{"-", writeFile(t, scratch(t, "seed.txt"), []byte(text))} {
			out := scratch(t, "out.rdb")
			rdbtoolWith(t, strings.NewReader(text), "convert", path, "-o", out).exits(0)
			wantHeld(t, want, testserver.StateOf(t, server.Kind, out))
		}
	}
	path := writeFile(t, scratch(t, "seed.txt"), []byte(typedCommands))
	rdbtool(t, "check", path).exits(0).prints("18 commands")
	rdbtool(t, "diff", path, server.Save()).exits(0)
	rdbtool(t, "aof", "log", path, "--key", "list").exits(0).prints("bc d")
	rdbtool(t, "aof", "repair", path).exits(0)
	rdbtool(t, "inspect", path).exits(0)
	flushed, out := writeFile(t, scratch(t, "seed.txt"), []byte(typedCommands+"\nFLUSHALL\n")), scratch(t, "out.rdb")
	rdbtool(t, "aof", "repair", flushed, "--undo-flush", "-o", out).exits(0)
	wantHeld(t, want, testserver.StateOf(t, server.Kind, out))
}

func TestTypedTTLsCountFromNow(t *testing.T) {
	t.Parallel()
	rdbtoolWith(t, strings.NewReader("SET a 1 EX 100\n"), "dump", "-", "--now", "@4000000000").exits(0).prints("4000000100000")
	server := startEmpty(t)
	rdbtoolWith(t, strings.NewReader("SET a 1 EX 100000\n"), "restore", "-", urlOf(server)).exits(0)
	if ttl := server.Do("TTL", "a").Int; ttl < 90_000 || ttl > 100_000 {
		t.Errorf("the TTL is %d", ttl)
	}
}

func TestWhatIsWrongWithATypedCommandIsGivenByLine(t *testing.T) {
	t.Parallel()
	for rest, want := range map[string]string{
		`SET b "open`:                           "line 3: a quote is not closed",
		`SET b "a"b`:                            "line 3: a closing quote",
		"# note":                                "line 3: a server takes no comments",
		"SET b 1\rSET c 1":                      "line 3: it holds a CR",
		"QUIT\nSET b 1":                         "line 4: it follows QUIT",
		"MULTI\nDISCARD":                        "line 4: DISCARD is not supported",
		"SET b 1 EXAT 5\nINCR b":                "to which line 3 gave an expiry time in the past",
		"PEXPIREAT a 1700000000000\nRENAME a c": "to which line 3 gave",
		"SADD a x":                              "on line 3",
		"SET b":                                 "on line 3",
		"STE b 1":                               "on line 3",
	} {
		rdbtoolWith(t, strings.NewReader("SET a 1\n\n"+rest+"\n"), "dump", "-").exits(1).says(want)
	}
}

func TestDamageIsNotTakenForTypedCommands(t *testing.T) {
	t.Parallel()
	script := strings.Repeat("SET inside value\r\n", 300)
	log := aof.AppendCommand(aof.AppendCommand(nil, "SET", "script", script), "DEL", "a b")
	for at := 1; at < len(log); at++ {
		if at > 100 && at < len(log)-100 && at%97 != 0 || log[at] == '*' || string(log[at:]) == "a b\r\n" {
			continue
		}
		// With its start lost or overwritten.
		for _, damaged := range [][]byte{log[at:], append([]byte("SET typed 1\n"), log[at:max(at, len(log)-10)]...)} {
			if !bytes.Contains(damaged, []byte("\n$")) && len(damaged) > 11 {
				continue // nothing of the AOF is left
			}
			if o := rdbtoolWith(t, bytes.NewReader(damaged), "check", "-"); o.code != 1 {
				t.Fatalf("%.60q exits %d", damaged, o.code)
			}
		}
	}
	rdbtool(t, "dump", writeFile(t, scratch(t, "appendonly.aof"), []byte(script))).exits(1).says("as they are typed", "without .aof")
	mixed := writeFile(t, scratch(t, "copy"), append([]byte(script), log...))
	rdbtool(t, "dump", mixed).exits(1).says("line 301", "damaged at its start")
	rdbtool(t, "aof", "repair", mixed).exits(1)
}

func TestTTLsOfAnOldMassInsertFileCountFromNow(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	server.Do("SET", "a", "1")
	typed := "SELECT 0\nSET a 1 EX 100000\nSETEX b 100000 1\nHSET c f v\nPEXPIRE c 100000000\nHSET h f v\nHEXPIRE h 100000 FIELDS 1 f"
	commands := readFile(t, writeAOF(t, strings.Split(typed, "\n")...))
	restores := aof.AppendCommand(bytes.Clone(commands), "RESTORE", "r", "100000000", server.Do("DUMP", "a").Text)
	for name, text := range map[string][]byte{"seed.txt": []byte(typed), "seed.aof": commands, "seed.resp": restores} {
		path := writeFile(t, scratch(t, name), text)
		succeed(t, os.Chtimes(path, time.Time{}, time.Now().AddDate(-1, 0, 0)))
		server.Do("FLUSHALL")
		rdbtool(t, "restore", path, urlOf(server)).exits(0)
		ttls := []int64{server.Do("TTL", "a").Int, server.Do("TTL", "b").Int, server.Do("TTL", "c").Int}
		if name == "seed.resp" {
			ttls = append(ttls, server.Do("TTL", "r").Int)
		}
		if slices.Min(ttls) < 90_000 || slices.Max(ttls) > 100_000 || server.Do("HGET", "h", "f").Text != "v" {
			t.Errorf("%s: the TTLs are %d", name, ttls)
		}
		rdbtool(t, "diff", path, path).exits(0)
		rdbtool(t, "check", path, "--max-age", "30d").exits(1).prints("STALE")
	}
}

func TestTTLsOfAnUndatedAOFCountFromNow(t *testing.T) {
	t.Parallel()
	commands := aof.AppendCommand(aof.AppendCommand(nil, "SET", "a", "1", "EX", "100000"), "XADD", "s", "*", "f", "v")
	path, archive := writeFile(t, scratch(t, "seed.resp"), commands), scratch(t, "seed.tar")
	succeed(t, os.Chtimes(path, time.Time{}, time.Unix(0, 0)))
	if out, err := shell(t, `tar -cf "$1" -C "$2" seed.resp`, archive, filepath.Dir(path)).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	server := startEmpty(t)
	for _, source := range []string{"-", path, archive} {
		server.Do("FLUSHALL")
		start := time.Now().UnixMilli()
		rdbtoolWith(t, bytes.NewReader(commands), "restore", source, urlOf(server)).exits(0)
		if ttl := server.Do("TTL", "a").Int; ttl < 90_000 || ttl > 100_000 {
			t.Errorf("%s: the TTL is %d", source, ttl)
		}
		if older := server.Do("XTRIM", "s", "MINID", strconv.FormatInt(start, 10)).Int; older > 0 {
			t.Errorf("%s: the message has an ID from the past", source)
		}
	}
}

func TestJSONWithADotIsNotTakenForAModulesCommand(t *testing.T) {
	t.Parallel()
	line := `{"db":0,"key":"ann@example.com","type":"string","value":"two words"}` + "\n"
	rdbtoolWith(t, strings.NewReader(line), "dump", "-").exits(0).prints(line)
}
