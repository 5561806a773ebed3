package bitset_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

func setOf(members ...int) bitset.Set {
	return bitset.Of(130, func(i int) bool { return slices.Contains(members, i) })
}

func TestFullEndsAtItsSize(t *testing.T) {
	for _, n := range []int{0, 1, 63, 64, 65, 128, 130} {
		full := bitset.Full(n)
		assert.Equal(t, bitset.Of(n, func(int) bool { return true }), full)
		assert.Equal(t, n, full.Count())
		assert.Equal(t, n, full.FirstMissing())
		assert.Equal(t, n == 0, full.Empty())
	}
}

func TestMembersAcrossWords(t *testing.T) {
	s := bitset.New(130)
	assert.Equal(t, -1, s.First())
	for _, i := range []int{129, 63, 64, 64} {
		s.Add(i)
	}
	s.Remove(63)
	s.Remove(5)
	assert.Equal(t, []int{64, 129}, slices.Collect(s.All()))
	assert.Equal(t, 64, s.First())
	assert.True(t, s.Has(129))
	assert.False(t, s.Has(0))
}

func TestAlgebra(t *testing.T) {
	a, b := setOf(0, 64, 129), setOf(1, 64)
	assert.Equal(t, setOf(64), a.And(b))
	assert.Equal(t, setOf(64), a.Clone().Keep(b))
	assert.Equal(t, setOf(0, 129), a.Clone().Drop(b))
	assert.Equal(t, setOf(0, 1, 64, 129), a.Clone().Merge(b))
	assert.Equal(t, setOf(0, 64, 129), a, "And and Clone leave the set alone")
	assert.True(t, a.Meets(b))
	assert.False(t, a.Meets(setOf(1, 65)))
	assert.True(t, setOf(129).Within(a))
	assert.False(t, b.Within(a))
}

func TestALoopMayRemoveItsMemberAndStop(t *testing.T) {
	s := setOf(1, 2, 70, 129)
	for i := range s.All() {
		if s.Remove(i); i == 70 {
			break
		}
	}
	assert.Equal(t, setOf(129), s)
}

func TestKeysAreEqualOnlyForEqualSets(t *testing.T) {
	assert.Equal(t, setOf(3, 129).AppendKey(nil), setOf(129, 3).AppendKey(nil))
	assert.NotEqual(t, setOf(0).AppendKey(nil), setOf(64).AppendKey(nil))
}

func TestFromAndCountBelowSplitASet(t *testing.T) {
	const size = 192
	s := bitset.Of(size, func(i int) bool { return i%3 == 0 })
	for _, at := range []int{0, 1, 63, 64, 65, 129, size} {
		below := (at + 2) / 3
		assert.Equal(t, below, s.CountBelow(at))
		assert.Equal(t, slices.Collect(s.All())[below:], append([]int{}, slices.Collect(s.From(at))...))
	}
}
