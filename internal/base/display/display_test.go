package display

import (
	"encoding/json"
	"os/exec"
	"testing"
)

var awkward = []string{"", "plain", "two words", "it's", `back\slash`, "$(id) `id` ;*", "=1+1", "é 键", "a\nb\x1b[2J'\\", "\xff\u009b\u202e7"}

func TestEscape(t *testing.T) {
	if got, want := Escape("é键 \\\"\n\x1b\xff\u009b\u202e"), `é键 \\"\n\x1b\xff\u009b\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Message("a\\n\nb\r"), "a\\n\nb\\r"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAShellReadsBackWhatShellWrites(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("no bash")
	}
	for _, text := range awkward {
		word := Shell(text)
		if got, err := exec.Command("bash", "-c", "printf '[%s]' "+word).Output(); err != nil || string(got) != "["+text+"]" || Message(word) != word {
			t.Errorf("%q as %s gives %q, %v", text, word, got, err)
		}
	}
}

func TestJSONHidesNothingAndMovesNothing(t *testing.T) {
	const text = "é\x7f\u009b\u202e\U000e0041"
	plain, _ := json.Marshal(text)
	var got string
	if safe := JSON(plain); json.Unmarshal(safe, &got) != nil || got != text || Message(string(safe)) != string(safe) {
		t.Errorf("%q reads as %q", safe, got)
	}
}
