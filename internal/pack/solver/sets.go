package solver

import "github.com/nodepack/nodepack/internal/model/bitset"

// A setTable keeps one copy of each set of shapes, so that memory grows with the distinct sets and not with the classes.
// A set that it is given or returns must never change again.
type setTable struct {
	byContent     map[string]bitset.Set
	intersections map[[2]setID]bitset.Set
	key           []byte
}

// A setID tells sets apart without reading them. Equal sets from a setTable have the same one.
type setID *uint64

func idOf(s bitset.Set) setID { return &s[0] }

func newSetTable() *setTable {
	return &setTable{byContent: map[string]bitset.Set{}, intersections: map[[2]setID]bitset.Set{}}
}

func (t *setTable) shared(s bitset.Set) bitset.Set {
	t.key = s.AppendKey(t.key[:0])
	if same, known := t.byContent[string(t.key)]; known {
		return same
	}
	t.byContent[string(t.key)] = s
	return s
}

func (t *setTable) and(a, b bitset.Set) bitset.Set {
	pair := [2]setID{idOf(a), idOf(b)}
	both, known := t.intersections[pair]
	if !known {
		both = t.shared(a.And(b))
		t.intersections[pair] = both
	}
	return both
}
