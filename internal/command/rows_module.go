package command

import (
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
)

// moduleCommands lists the commands of the common modules. Where replay cannot run one, its key
// positions let it set those keys aside. Arities ask only for the keys: modules check the rest.
func moduleCommands() []Spec {
	var list []Spec
	add := func(flags Flags, arity int, keys keyFinder, names string) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, Spec{Name: name, Arity: arity, Flags: Module | flags, keys: keys})
		}
	}
	add(0, -2, firstKey, `
		JSON.SET JSON.MERGE JSON.DEL JSON.FORGET JSON.CLEAR JSON.TOGGLE JSON.NUMINCRBY JSON.NUMMULTBY
		JSON.NUMPOWBY JSON.STRAPPEND JSON.ARRAPPEND JSON.ARRINSERT JSON.ARRPOP JSON.ARRTRIM
		BF.RESERVE BF.ADD BF.MADD BF.INSERT BF.LOADCHUNK BF.LOAD
		CF.RESERVE CF.ADD CF.ADDNX CF.INSERT CF.INSERTNX CF.DEL CF.LOADCHUNK CF.COMPACT
		CMS.INITBYDIM CMS.INITBYPROB CMS.INCRBY TOPK.RESERVE TOPK.ADD TOPK.INCRBY
		TDIGEST.CREATE TDIGEST.RESET TDIGEST.ADD
		TS.CREATE TS.ALTER TS.ADD TS.INCRBY TS.DECRBY TS.DEL
		FT.SUGADD FT.SUGDEL`)
	for _, name := range []string{"VADD", "VREM", "VSETATTR"} {
		list = append(list, Spec{Name: name, Arity: -2, Flags: Module, keys: firstKey, since: release.VectorSets})
	}
	add(0, -4, keyRange(1, -1, 3), "JSON.MSET TS.MADD")
	add(0, -3, twoKeys, "TS.CREATERULE TS.DELETERULE")
	add(IntoFirst|KeepsSources, -4, destinationAndCountedKeys, "CMS.MERGE TDIGEST.MERGE")
	add(0, -3, secondKey, "FT.ADD FT.DEL")
	searchStart := len(list)
	// Search indexes, aliases and dictionaries live outside the keyspace.
	add(0, -2, nil, `
		FT.CREATE FT._CREATEIFNX FT.ALTER FT._ALTERIFNX
		FT.ALIASADD FT._ALIASADDIFNX FT.ALIASUPDATE FT.ALIASDEL FT._ALIASDELIFX
		FT.DICTADD FT.DICTDEL FT.SYNUPDATE`)
	list = append(list,
		Spec{Name: "FT.DROPINDEX", Arity: -2, Flags: Module, unnamed: dropsDocuments(false)},
		Spec{Name: "FT._DROPINDEXIFX", Arity: -2, Flags: Module, unnamed: dropsDocuments(false)},
		Spec{Name: "FT.DROP", Arity: -2, Flags: Module, unnamed: dropsDocuments(true)},
		Spec{Name: "FT._DROPIFX", Arity: -2, Flags: Module, unnamed: dropsDocuments(true)})
	// Where the search module coordinates shards, it logs these with an underscore.
	for _, spec := range list[searchStart:] {
		spec.Name = "_" + spec.Name
		list = append(list, spec)
	}

	add(ReadOnly, -2, firstKey, `
		JSON.GET JSON.TYPE JSON.STRLEN JSON.ARRLEN JSON.ARRINDEX JSON.OBJKEYS JSON.OBJLEN JSON.RESP
		BF.EXISTS BF.MEXISTS BF.INFO BF.CARD BF.SCANDUMP CF.EXISTS CF.MEXISTS CF.COUNT CF.INFO CF.SCANDUMP
		CMS.QUERY CMS.INFO TOPK.QUERY TOPK.COUNT TOPK.LIST TOPK.INFO
		TDIGEST.MIN TDIGEST.MAX TDIGEST.QUANTILE TDIGEST.CDF TDIGEST.RANK TDIGEST.REVRANK TDIGEST.BYRANK
		TDIGEST.BYREVRANK TDIGEST.TRIMMED_MEAN TDIGEST.INFO TS.GET TS.RANGE TS.REVRANGE TS.INFO
		FT.SUGGET FT.SUGLEN VCARD VDIM VEMB VGETATTR VINFO VISMEMBER VLINKS VRANDMEMBER VRANGE VSIM`)
	add(ReadOnly, -3, keyRange(1, -2, 1), "JSON.MGET")
	add(ReadOnly, -1, nil, "TS.MGET TS.MRANGE TS.MREVRANGE TS.QUERYINDEX FT.SEARCH FT.AGGREGATE FT.INFO FT._LIST")
	return list
}

// dropsDocuments tells whether dropping a search index deletes the keys in it too.
func dropsDocuments(byDefault bool) func([][]byte) bool {
	return func(args [][]byte) bool {
		last := args[len(args)-1]
		if len(args) > 2 && (IsWord(last, "KEEPDOCS") || IsWord(last, "_FORCEKEEPDOCS")) {
			return false
		}
		return byDefault || len(args) > 2
	}
}
