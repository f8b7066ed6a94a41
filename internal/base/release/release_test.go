package release

import "testing"

func TestAForkInheritsOnlyWhatCameBeforeIt(t *testing.T) {
	for _, c := range []struct {
		line    Line
		feature Feature
		want    bool
	}{
		{Redis62, Functions, false}, {Redis70, Functions, true}, {Valkey72, Functions, true},
		{Valkey81, FieldTTLs, false}, {Valkey91, FieldTTLs, true}, {Valkey91, VectorSets, false},
		{Redis88, ClusterDatabases, false}, {Redis74, Functions | Arrays, false},
	} {
		if c.line.Has(c.feature) != c.want || c.line.Lacks(c.feature) == c.want {
			t.Errorf("%v has %b: want %t", c.line, c.feature, c.want)
		}
		if Unknown.Has(c.feature) || Unknown.Lacks(c.feature) {
			t.Errorf("an unknown line is sure about %b", c.feature)
		}
	}
}
