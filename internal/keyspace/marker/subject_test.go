package marker

import (
	"fmt"
	"testing"
)

func TestShortKeysOfDifferentDatabasesAreDifferentSubjects(t *testing.T) {
	seen := map[Subject]string{}
	for db := range 16 {
		for i := range 4000 {
			name := fmt.Sprintf("k%d", i)
			subject, key := OfKey(db, []byte(name)), fmt.Sprintf("%s in database %d", name, db)
			if other, taken := seen[subject]; taken {
				t.Fatalf("%s has the subject of %s", key, other)
			}
			seen[subject] = key
		}
	}
}
