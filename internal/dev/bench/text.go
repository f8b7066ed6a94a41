package main

import (
	"fmt"
	"strconv"
	"strings"
)

// words has a list for each variant.
var words = [2][]string{
	strings.Fields(`account address amount basket brand category city colour comment country coupon created
	currency customer delivery device discount email invoice language level name order owner payment phone plan price
	product quantity rating region review score session size source status street title token total updated weight`),
	strings.Fields(`id url tag author avatar createdAt description displayName enabled flags language locale mimeType
	ownerId parentId permissions priority referrer retries revision sku slug state subject timezone type userAgent version
	visibility größe straße société prénom año żółty город заказ 名前 住所 注文番号 상품 🙂`),
}

func (f *feeder) word() string { return words[f.variant][f.IntN(len(words[f.variant]))] }

func (f *feeder) number(below int) string { return strconv.Itoa(f.IntN(below)) }

// document returns a JSON object of exactly size bytes.
func (f *feeder) document(size int) string {
	const longestField = 56
	text := make([]byte, 0, size)
	text = append(text, '{')
	for len(text)+longestField < size {
		text = f.appendField(text)
	}
	text = append(text, `"etag":"`...)
	for len(text) < size-2 {
		text = append(text, "0123456789abcdef"[f.IntN(16)])
	}
	return string(text) + `"}`
}

func (f *feeder) appendField(text []byte) []byte {
	switch f.variant*2 + f.IntN(2+2*f.variant) {
	case 0:
		return fmt.Appendf(text, `"%s_%s":%d,`, f.word(), f.word(), f.IntN(1e6))
	case 1:
		return fmt.Appendf(text, `"%s_%s":"%s %s",`, f.word(), f.word(), f.word(), f.word())
	case 2:
		return fmt.Appendf(text, `"%s":[%d,%.2f,null],`, f.word(), f.IntN(1e4), f.Float64()*100)
	case 3:
		return fmt.Appendf(text, `"%s":{"%s":true},`, f.word(), f.word())
	case 4:
		return fmt.Appendf(text, `"%s":"%016x",`, f.word(), f.Uint64())
	}
	return fmt.Appendf(text, `"%s":"%s\n%s",`, f.word(), f.word(), f.word())
}
