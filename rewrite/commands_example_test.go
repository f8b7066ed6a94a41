package rewrite_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func ExampleSpeller() {
	var out strings.Builder
	target, _ := rdb.ParseTarget("redis-7.2")
	speller := rewrite.NewSpeller(&out, rewrite.SpellOptions{Target: target})
	entry := rdb.Entry{Key: []byte("k"), Value: rdb.StringValue([]byte("v")), HasExpiry: true, ExpiresAt: 1798761600000}
	if err := errors.Join(speller.Encode(&entry), speller.Flush()); err != nil {
		fmt.Println(err)
	}
	fmt.Println(strings.Fields(out.String()))
	// Output: [*5 $3 SET $1 k $1 v $4 PXAT $13 1798761600000]
}
