package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/rdb"
)

// A family is the keys of one prefix. Each has up to so many elements of about that size.
type family struct {
	name                 string
	typ                  rdb.Type
	keys, elements, size int
	ttl                  time.Duration
}

var families = []family{
	{"cache:page:%d", rdb.TypeString, 9000, 1, 4000, 20 * time.Minute},
	{"cache:search:%d", rdb.TypeString, 21000, 1, 700, 2 * time.Hour},
	{"session:%08x", rdb.TypeHash, 64000, 8, 30, 30 * time.Hour},
	{"user:%d:profile", rdb.TypeHash, 40000, 12, 24, 0},
	{"user:%d:cart", rdb.TypeList, 17000, 9, 40, 7 * 24 * time.Hour},
	{"user:%d:seen", rdb.TypeSet, 26000, 40, 8, 0},
	{"product:%d", rdb.TypeHash, 18000, 20, 40, 0},
	{"order:%d", rdb.TypeString, 31000, 1, 300, 0},
	{"bull:mail:%d", rdb.TypeHash, 12000, 9, 50, 0},
	{"rate:%d", rdb.TypeString, 52000, 1, 3, time.Minute},
	{"bestsellers:%d", rdb.TypeSortedSet, 12, 9000, 12, 0},
	{"stock:%d", rdb.TypeString, 18000, 1, 3, 0},
	{"lock:%d", rdb.TypeString, 900, 1, 16, 30 * time.Second},
}

const settings = `{"shop":"Teapots & Co","currency":"EUR","shipping":{"free_from":49.9,"countries":["DE","FR","SE"]},"sale":false}`

// writeShop makes up the data of a web shop, the same on every run.
func writeShop(path string) error {
	var file, packed bytes.Buffer
	written, random := time.Date(2026, 11, 3, 3, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(1, 2))
	target, err := rdb.ParseTarget("redis-7.2")
	if err != nil {
		return err
	}
	w, err := rdb.NewWriter(&file, rdb.WriterOptions{Version: target.Version(), Fork: rdb.Redis, Release: "7.2.11", WrittenAt: written})
	if err != nil {
		return err
	}
	var builder rdb.Builder
	for _, f := range families {
		for n := range f.keys {
			e := rdb.Entry{Key: fmt.Appendf(nil, f.name, 1_000_000+n), HasExpiry: f.ttl > 0}
			e.ExpiresAt = written.Add(time.Duration(random.Float64() * float64(f.ttl))).UnixMilli()
			if e.Value, err = f.value(&builder, target, random); err != nil {
				return err
			}
			if err := w.WriteEntry(&e); err != nil {
				return err
			}
		}
	}
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write([]byte(settings))
	err = errors.Join(err, packer.Close())
	err = errors.Join(err, w.WriteEntry(&rdb.Entry{Key: []byte("settings"), Value: rdb.StringValue(packed.Bytes())}), w.Close())
	return errors.Join(err, os.WriteFile(path, file.Bytes(), 0o644))
}

func (f family) value(builder *rdb.Builder, target rdb.Target, random *rand.Rand) (rdb.Value, error) {
	text := func(i int) []byte { return fmt.Append(nil, i, strings.Repeat("x", f.size/2+random.IntN(f.size))) }
	if f.typ == rdb.TypeString {
		return rdb.StringValue(text(0)), nil
	}
	builder.Begin(f.typ, target)
	for i := range 1 + random.IntN(f.elements) {
		builder.Add(&rdb.Element{Field: fmt.Append(nil, "field", i), Data: text(i), Score: float64(i)})
	}
	return builder.Value()
}
