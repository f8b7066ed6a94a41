// Package partsort sorts part of a slice, leaving equal elements in the order
// that a server does. That order decides which of them a LIMIT or COUNT keeps,
// so no other algorithm can stand in.
package partsort

import "slices"

// Range puts into s[from:to] the elements that a full sort would put there.
// Asked for everything, it is stable. Otherwise it is the quicksort of Bentley
// and McIlroy, "Engineering a Sort Function", skipping partitions outside the range.
func Range[T any](s []T, from, to int, compare func(a, b T) int) {
	if from == 0 && to == len(s) {
		slices.SortStableFunc(s, compare)
		return
	}
	quicksort(s, from, to, compare, maxDepth)
}

// maxDepth is reached only by input arranged to make quicksort quadratic.
const maxDepth = 200

func quicksort[T any](s []T, from, to int, compare func(a, b T) int, depth int) {
	if to <= 0 || from >= len(s) {
		return
	}
	if len(s) < 7 || depth == 0 {
		slices.SortStableFunc(s, compare)
		return
	}
	less, greater := partition(s, compare)
	quicksort(s[:less], from, to, compare, depth-1)
	skipped := len(s) - greater
	quicksort(s[skipped:], from-skipped, to-skipped, compare, depth-1)
}

// partition splits s three ways and returns the sizes of the outer parts.
func partition[T any](s []T, compare func(a, b T) int) (less, greater int) {
	swap := func(i, j int) { s[i], s[j] = s[j], s[i] }
	swap(0, choosePivot(s, compare))

	// Elements equal to the pivot gather in s[:head] and s[tail+1:].
	head, up, down, tail := 1, 1, len(s)-1, len(s)-1
	for {
		for ; up <= down; up++ {
			if order := compare(s[up], s[0]); order > 0 {
				break
			} else if order == 0 {
				swap(head, up)
				head++
			}
		}
		for ; up <= down; down-- {
			if order := compare(s[down], s[0]); order < 0 {
				break
			} else if order == 0 {
				swap(down, tail)
				tail--
			}
		}
		if up > down {
			break
		}
		swap(up, down)
		up, down = up+1, down-1
	}

	less, greater = up-head, tail-down
	for i, n := 0, min(head, less); i < n; i++ {
		swap(i, up-n+i)
	}
	for i, n := 0, min(greater, len(s)-1-tail); i < n; i++ {
		swap(up+i, len(s)-n+i)
	}
	return less, greater
}

func choosePivot[T any](s []T, compare func(a, b T) int) int {
	median := func(a, b, c int) int {
		ab, bc, ac := compare(s[a], s[b]), compare(s[b], s[c]), compare(s[a], s[c])
		switch {
		case ab < 0 && bc < 0, ab >= 0 && bc > 0:
			return b
		case (ab < 0) == (ac < 0):
			return c
		}
		return a
	}
	first, middle, last := 0, len(s)/2, len(s)-1
	if len(s) == 7 {
		return middle
	}
	if len(s) > 40 {
		d := len(s) / 8
		first, middle, last = median(0, d, 2*d), median(middle-d, middle, middle+d), median(last-2*d, last-d, last)
	}
	return median(first, middle, last)
}
