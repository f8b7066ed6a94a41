// Package glob matches keys as the servers' KEYS and SCAN commands do.
package glob

// Match reports whether s matches pattern: * is any run of bytes, ? any one
// byte, [a-c] and [^a-c] a class, and \ makes the next byte plain. No pattern
// is malformed. Time is at most the product of the two lengths.
func Match(pattern, s []byte) bool {
	p, i := 0, 0
	afterStar, retry := -1, 0
	for i < len(s) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				if p++; p == len(pattern) {
					return true
				}
				afterStar, retry = p, i
				continue
			}
			if width, ok := matchOne(pattern[p:], s[i]); ok {
				p, i = p+width, i+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		retry++
		p, i = afterStar, retry
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchOne tests c against the first item of pattern and returns the item's width.
func matchOne(pattern []byte, c byte) (int, bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == c
	}
	return 1, pattern[0] == c
}

func matchClass(pattern []byte, c byte) (int, bool) {
	p, found := 1, false
	negated := p < len(pattern) && pattern[p] == '^'
	if negated {
		p++
	}
	for p < len(pattern) {
		switch rest := pattern[p:]; {
		case rest[0] == '\\' && len(rest) > 1:
			found = found || rest[1] == c
			p += 2
		case rest[0] == ']':
			return p + 1, found != negated
		case len(rest) > 2 && rest[1] == '-':
			// Servers compare range ends as signed bytes.
			from, to, at := int8(rest[0]), int8(rest[2]), int8(c)
			found = found || min(from, to) <= at && at <= max(from, to)
			p += 3
		default:
			found = found || rest[0] == c
			p++
		}
	}
	return p, found != negated
}
