package solver

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Vacancies find the nodes that have room for a size without looking at those that have not. Each site has a tree of
// the most free room, in each dimension, below each branch. A leaf is one node's free room, so what is found does fit.
type vacancies struct {
	m       *model
	shelves []*shelf
	bySite  map[int]*shelf
	// leafOf gives each node's place on its shelf.
	leafOf []int
}

// A shelf is the tree of one site. Branch k has the branches 2k and 2k+1, and those from width on are leaves.
type shelf struct {
	site, dims, width int
	// nodes indexes the plan's nodes, in rising order.
	nodes []int
	most  []int64
	// shapes holds those that its nodes have had.
	shapes bitset.Set
}

func newVacancies(m *model, nodes []node) *vacancies {
	v := &vacancies{m: m, bySite: map[int]*shelf{}}
	for i := range nodes {
		v.update(i, &nodes[i])
	}
	return v
}

// update notes the room of the i-th node, which is either known, with the same site, or the next.
func (v *vacancies) update(i int, nd *node) {
	shape := &v.m.Shapes[nd.shape]
	s := v.bySite[shape.Site]
	if s == nil {
		s = &shelf{site: shape.Site, dims: v.m.dims, shapes: bitset.New(len(v.m.Shapes))}
		v.bySite[shape.Site], v.shelves = s, append(v.shelves, s)
	}
	if i == len(v.leafOf) {
		if len(s.nodes) == s.width {
			s.widen()
		}
		v.leafOf, s.nodes = append(v.leafOf, len(s.nodes)), append(s.nodes, i)
	}
	s.shapes.Add(nd.shape)
	k := s.width + v.leafOf[i]
	for r, room := range shape.Room {
		s.branch(k)[r] = room - nd.used[r]
	}
	for k /= 2; k > 0; k /= 2 {
		s.refresh(k)
	}
}

func (s *shelf) branch(k int) []int64 { return s.most[k*s.dims : (k+1)*s.dims] }

func (s *shelf) refresh(k int) {
	most, left, right := s.branch(k), s.branch(2*k), s.branch(2*k+1)
	for r := range most {
		most[r] = max(left[r], right[r])
	}
}

func (s *shelf) widen() {
	leaves := s.most[s.width*s.dims:]
	s.width = max(2, 2*s.width)
	s.most = slices.Repeat([]int64{-1}, 2*s.width*s.dims)
	copy(s.most[s.width*s.dims:], leaves)
	for k := s.width - 1; k > 0; k-- {
		s.refresh(k)
	}
}

// next returns the first leaf from the given one on that has room for the size, or len(s.nodes).
func (s *shelf) next(leaf int, size []int64) int {
	if leaf >= len(s.nodes) || !fitsWithin(size, s.branch(1)) {
		return len(s.nodes)
	}
	for k := s.width + leaf; ; {
		switch {
		case !fitsWithin(size, s.branch(k)):
			// Go to the branch on the right, as high up as it starts there.
			if k++; k&(k-1) == 0 {
				return len(s.nodes)
			}
			k >>= bits.TrailingZeros(uint(k))
		case k < s.width:
			k *= 2
		default:
			return k - s.width
		}
	}
}

// fitting yields the shelf's nodes that have room for the size.
func (s *shelf) fitting(size []int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for leaf := s.next(0, size); leaf < len(s.nodes) && yield(s.nodes[leaf]); {
			leaf = s.next(leaf+1, size)
		}
	}
}
