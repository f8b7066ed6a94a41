package script

import "strings"

// matcher matches a Lua pattern by backtracking, and counts each step against the limit.
type matcher struct {
	m                *Machine
	subject, pattern string
	anchored         bool

	// These describe the latest match.
	start, end int
	captures   []capture
}

// capture is a range of the subject, unless its end is one of the marks below.
type capture struct{ start, end int }

const (
	stillOpen    = -1
	positionOnly = -2
	maxCaptures  = 32
)

func newMatcher(m *Machine, subject, pattern string, mayAnchor bool) *matcher {
	m.scan(len(pattern))
	p := &matcher{m: m, subject: subject}
	p.pattern, _, _ = strings.Cut(pattern, "\x00")
	if mayAnchor {
		p.pattern, p.anchored = strings.CutPrefix(p.pattern, "^")
	}
	return p
}

// search finds the first match that starts at or after from.
func (p *matcher) search(from int) bool {
	for p.start = from; p.start <= len(p.subject); p.start++ {
		p.captures = p.captures[:0]
		if p.match(p.start, p.pattern) {
			return true
		}
		if p.anchored {
			break
		}
	}
	return false
}

func (p *matcher) whole() string { return p.subject[p.start:p.end] }

// results returns the captures, or the whole match if there are none.
func (p *matcher) results() (values []value) {
	for _, c := range p.captures {
		switch c.end {
		case stillOpen:
			panic(raise("unfinished capture"))
		case positionOnly:
			values = append(values, float64(c.start+1))
		default:
			values = append(values, p.subject[c.start:c.end])
		}
	}
	if values == nil {
		return []value{p.whole()}
	}
	return values
}

// match reports whether the rest of the pattern matches at an offset, and if so sets p.end.
func (p *matcher) match(at int, pattern string) bool {
	p.m.spend(2)
	p.m.descend(2)
	matched := p.matchItem(at, pattern)
	p.m.depth -= 2
	return matched
}

func (p *matcher) matchItem(at int, pattern string) bool {
	switch {
	case pattern == "" || pattern == "$":
		p.end = at
		return pattern == "" || at == len(p.subject)
	case strings.HasPrefix(pattern, "()"):
		return p.openCapture(capture{at, positionOnly}, pattern[2:])
	case pattern[0] == '(':
		return p.openCapture(capture{at, stillOpen}, pattern[1:])
	case pattern[0] == ')':
		return p.closeCapture(at, pattern[1:])
	case strings.HasPrefix(pattern, "%b"):
		return p.matchBalanced(at, pattern[2:])
	case strings.HasPrefix(pattern, "%f"):
		if !strings.HasPrefix(pattern, "%f[") {
			panic(raise("missing '[' after '%%f' in pattern"))
		}
		set, rest := p.cutClass(pattern[2:])
		return !inClass(p.byteAt(at-1), set) && inClass(p.byteAt(at), set) && p.match(at, rest)
	case pattern[0] == '%' && len(pattern) > 1 && isDigit(pattern[1]):
		i := int(pattern[1]) - '1'
		if i < 0 || i >= len(p.captures) || p.captures[i].end == stillOpen {
			panic(raise("invalid capture index"))
		}
		c := p.captures[i]
		p.m.scan(max(c.end-c.start, 0))
		return c.end >= 0 && strings.HasPrefix(p.subject[at:], p.subject[c.start:c.end]) && p.match(at+c.end-c.start, pattern[2:])
	}
	return p.matchRepeated(at, pattern)
}

func (p *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(p.subject) {
		return 0
	}
	return p.subject[at]
}

// matchRepeated matches a class and any quantifier after it.
func (p *matcher) matchRepeated(at int, pattern string) bool {
	class, rest := p.cutClass(pattern)
	fits := func(i int) bool {
		p.m.spend(1 + len(class)/8)
		return i < len(p.subject) && inClass(p.subject[i], class)
	}
	switch quantifier := rest[:min(len(rest), 1)]; quantifier {
	case "?":
		return fits(at) && p.match(at+1, rest[1:]) || p.match(at, rest[1:])
	case "-":
		for ; !p.match(at, rest[1:]); at++ {
			if !fits(at) {
				return false
			}
		}
		return true
	case "*", "+":
		end := at
		for fits(end) {
			end++
		}
		for ; end > at || end == at && quantifier == "*"; end-- {
			if p.match(end, rest[1:]) {
				return true
			}
		}
		return false
	}
	return fits(at) && p.match(at+1, rest)
}

func (p *matcher) openCapture(c capture, rest string) bool {
	n := len(p.captures)
	if n == maxCaptures {
		panic(raise("too many captures"))
	}
	p.captures = append(p.captures, c)
	if p.match(c.start, rest) {
		return true
	}
	p.captures = p.captures[:n]
	return false
}

func (p *matcher) closeCapture(at int, rest string) bool {
	for i := len(p.captures) - 1; i >= 0; i-- {
		if p.captures[i].end == stillOpen {
			p.captures[i].end = at
			if p.match(at, rest) {
				return true
			}
			p.captures[i].end = stillOpen
			return false
		}
	}
	panic(raise("invalid pattern capture"))
}

func (p *matcher) matchBalanced(at int, pattern string) bool {
	if len(pattern) < 2 {
		panic(raise("unbalanced pattern"))
	}
	if p.byteAt(at) != pattern[0] {
		return false
	}
	for i, depth := at+1, 1; i < len(p.subject); i++ {
		p.m.spend(1)
		switch p.subject[i] {
		case pattern[1]:
			if depth--; depth == 0 {
				return p.match(i+1, pattern[2:])
			}
		case pattern[0]:
			depth++
		}
	}
	return false
}

// cutClass splits off a byte, an escape or a bracketed set.
func (p *matcher) cutClass(pattern string) (class, rest string) {
	end := 1
	switch pattern[0] {
	case '%':
		end = 2
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			end++
		}
		for opening := end; end < len(pattern) && (pattern[end] != ']' || end == opening); end++ {
			if pattern[end] == '%' {
				end++
			}
		}
		end++
	}
	p.m.spend(end / 8)
	if end > len(pattern) {
		panic(raise("malformed pattern"))
	}
	return pattern[:end], pattern[end:]
}

func inClass(b byte, class string) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(b, class[1])
	case '[':
		set, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(b, set) != negated
	}
	return b == class[0]
}

func inSet(b byte, set string) (found bool) {
	for set != "" && !found {
		switch {
		case set[0] == '%' && len(set) > 1:
			found, set = inNamedClass(b, set[1]), set[2:]
		case len(set) > 2 && set[1] == '-':
			found, set = set[0] <= b && b <= set[2], set[3:]
		default:
			found, set = b == set[0], set[1:]
		}
	}
	return found
}

func isDigit(b byte) bool { return b-'0' < 10 }

// inNamedClass tests the class that follows a %. A capital letter negates it.
func inNamedClass(b, name byte) bool {
	const lowerBit = 'a' - 'A'
	letter := (b|lowerBit)-'a' < 26
	var in bool
	switch name | lowerBit {
	case 'a':
		in = letter
	case 'c':
		in = b < ' ' || b == 0x7f
	case 'd':
		in = isDigit(b)
	case 'l':
		in = b-'a' < 26
	case 'p':
		in = b > ' ' && b < 0x7f && !letter && !isDigit(b)
	case 's':
		in = strings.IndexByte(spaces, b) >= 0
	case 'u':
		in = b-'A' < 26
	case 'w':
		in = letter || isDigit(b)
	case 'x':
		in = isDigit(b) || (b|lowerBit)-'a' < 6
	case 'z':
		in = b == 0
	default:
		return b == name
	}
	return in == (name&lowerBit != 0)
}
