// Package bitset is a fixed-size set of small integers, with only what the packer's inner loops need.
package bitset

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// A Set holds integers below the size that it was made with. Sets that meet in one call have the same size.
type Set []uint64

// New returns an empty set for the integers below n.
func New(n int) Set { return make(Set, (n+63)/64) }

// Of returns the integers below n that pass the test.
func Of(n int, passes func(int) bool) Set {
	s := New(n)
	for i := range n {
		if passes(i) {
			s.Add(i)
		}
	}
	return s
}

// Full returns all integers below n.
func Full(n int) Set {
	s := New(n)
	for i := range s {
		s[i] = ^uint64(0)
	}
	if n%64 != 0 {
		s[len(s)-1] = 1<<(n%64) - 1
	}
	return s
}

// Has reports whether i is in the set.
func (s Set) Has(i int) bool { return s[i>>6]&(1<<(i&63)) != 0 }

// Add puts i in the set.
func (s Set) Add(i int) { s[i>>6] |= 1 << (i & 63) }

// Remove takes i out of the set.
func (s Set) Remove(i int) { s[i>>6] &^= 1 << (i & 63) }

// Clone returns a copy.
func (s Set) Clone() Set { return slices.Clone(s) }

// Keep removes what other lacks, and returns s.
func (s Set) Keep(other Set) Set {
	for i, word := range other {
		s[i] &= word
	}
	return s
}

// Drop removes what other has, and returns s.
func (s Set) Drop(other Set) Set {
	for i, word := range other {
		s[i] &^= word
	}
	return s
}

// Merge adds what other has, and returns s.
func (s Set) Merge(other Set) Set {
	for i, word := range other {
		s[i] |= word
	}
	return s
}

// And returns the intersection as a new set.
func (s Set) And(other Set) Set { return s.Clone().Keep(other) }

// Meets reports whether the sets share a member.
func (s Set) Meets(other Set) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
}

// Within reports whether other has every member of s.
func (s Set) Within(other Set) bool {
	for i, word := range other {
		if s[i]&^word != 0 {
			return false
		}
	}
	return true
}

// Count returns the number of members.
func (s Set) Count() int {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// First returns the least member, or -1.
func (s Set) First() int {
	for i, word := range s {
		if word != 0 {
			return i<<6 + bits.TrailingZeros64(word)
		}
	}
	return -1
}

// Empty reports whether the set has no member.
func (s Set) Empty() bool { return s.First() < 0 }

// All yields the members in rising order. The loop may remove the member that it is given.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// AppendKey appends bytes that are equal only for equal sets.
func (s Set) AppendKey(key []byte) []byte {
	key = slices.Grow(key, 8*len(s))
	for _, word := range s {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return key
}

// FirstMissing returns the least integer that is not a member.
func (s Set) FirstMissing() int {
	for i, word := range s {
		if word != ^uint64(0) {
			return i<<6 + bits.TrailingZeros64(^word)
		}
	}
	return len(s) << 6
}

// From yields the members that are at least first, in rising order.
func (s Set) From(first int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range s[min(first>>6, len(s)):].All() {
			if i += first &^ 63; i >= first && !yield(i) {
				return
			}
		}
	}
}

// CountBelow returns the number of members below n.
func (s Set) CountBelow(n int) int {
	count := s[:n>>6].Count()
	if n&63 != 0 {
		count += bits.OnesCount64(s[n>>6] << (64 - n&63))
	}
	return count
}
