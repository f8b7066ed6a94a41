package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// sealedRDB ends the header and records of an RDB with the end mark and a checksum.
func sealedRDB(start string) []byte {
	body := []byte(start + "\xff")
	return binary.LittleEndian.AppendUint64(body, checksum.Update(0, body))
}

func TestANewerFormatIsNotDamage(t *testing.T) {
	const plain, noChecksum = "\xfe\x00\x00\x05plain\x01v", "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	const newer = "REDIS0017" + plain + "\x23\x06user:2\x00\x0241\x03Bob"
	far := "\x00\x03big\x80\x00\x60\x00\x00" + strings.Repeat("\xff123", 6<<18)
	for _, c := range []struct {
		says string
		file []byte
	}{
		{"Redis 8.12 or later: this release cannot read a set with member TTLs", sealedRDB(newer)},
		{"Redis 8.12", sealedRDB(newer + far)},
		{"Redis 8.12", append(sealedRDB(newer), make([]byte, 500)...)},
		{"Redis 8.12", append(sealedRDB(newer), "*1\r\n$4\r\nPING\r\n"...)},
		{"Redis 8.12", []byte(newer + noChecksum)},
		{"Valkey 9.2", sealedRDB("VALKEY081" + plain + "\x17\x01k\x00")},
		{"Dragonfly: this release cannot read writes made during a full sync", []byte("REDIS0009\xfa\x06df-ver\x02v1" + plain + "\xd2\x03doc\x02{}" + noChecksum)},
		{"Redis Enterprise", sealedRDB("REDIS0009" + plain + "\x64\x04dict\x00")},
		{"a command inside the RDB", sealedRDB("VALKEY081" + plain + "\xf2*1\r\n$4\r\nPING\r\n")},
		{"record type 77", sealedRDB("REDIS0011" + plain + far + "\x4d\x00\x04name\x01v")},
	} {
		path, out := writeFile(t, scratch(t, "dump.rdb"), c.file), scratch(t, "out.rdb")
		for _, run := range []outcome{
			rdbtool(t, "convert", path, "-o", out),
			rdbtoolWith(t, bytes.NewBuffer(c.file), "dump", "-", "--no-values"),
			rdbtool(t, "salvage", path, "-o", out),
		} {
			run.exits(1).says("newer or foreign format", c.says)
			if strings.Contains(run.stderr, "rdbtool salvage") {
				t.Errorf("%q advises salvage: %s", run.args, run.stderr)
			}
		}
		wantNothingBeside(t, out)
	}

	damaged := sealedRDB("REDIS0011" + plain + "\x00\x04name\x01v")
	damaged[len("REDIS0011"+plain)] = 77
	rdbtool(t, "dump", writeFile(t, scratch(t, "dump.rdb"), damaged)).exits(1).says("unknown record type 77", "rdbtool salvage")
}

func TestPaddingIsReadAsServersAndGzipDo(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"rdbchecksum no"}})
	server.DoAll(numberedSets(0, 100))
	whole, padding := readFile(t, server.Save()), make([]byte, 70_000)
	member := func(plain []byte) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(plain); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		return packed.Bytes()
	}
	for name, file := range map[string][]byte{
		"zero checksum": slices.Concat(whole, padding),
		"gzip":          slices.Concat(member(whole), padding),
		"two members":   slices.Concat(member(whole[:50]), member(whole[50:]), padding[:1]),
	} {
		out := scratch(t, "out.rdb")
		rdbtool(t, "convert", writeFile(t, scratch(t, "padded"), file), "-o", out).exits(0)
		if diff := testserver.Diff(server.State(), testserver.StateOf(t, testserver.Redis88, out)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		rdbtool(t, "digest", writeFile(t, scratch(t, "padded"), slices.Concat(file, padding, []byte("more data")))).exits(1)
	}
}

func TestAZstdWindowOverTheLimitIsNotDamage(t *testing.T) {
	plain := sealedRDB("REDIS0011")
	const window1GiB = 20 << 3
	frame := append([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, window1GiB, byte(len(plain)<<3 | 1), 0, 0}, plain...)
	path := writeFile(t, scratch(t, "dump.rdb.zst"), frame)
	for _, args := range [][]string{{"check", path}, {"salvage", path, "-o", scratch(t, "out.rdb")}} {
		if run := rdbtool(t, args...).exits(1).says("limit of 256 MiB", "zstd -d"); strings.Contains(run.stderr, "damaged") {
			t.Errorf("%q: %s", args, run.stderr)
		}
	}
	frame[5] = 0
	rdbtool(t, "check", writeFile(t, path, frame)).exits(0)
}
