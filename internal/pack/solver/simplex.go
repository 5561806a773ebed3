package solver

import (
	"math"
	"slices"
)

// A simplex solves min cost·x subject to A·x >= demand and x >= 0, and takes more columns between solves.
// It is the revised method on a dense inverse, which suits the few hundred rows that it is given.
// Its results only guide the search or are checked afterwards, so rounding error cannot make a plan or a bound wrong.
type simplex struct {
	rows    int
	columns []column
	basis   []int
	// inverse is stored by columns.
	inverse              []float64
	values, duals, alpha []float64
	work                 int
	// shortlist holds the columns that gained when all were last read, and listedGain the most that any did.
	shortlist  []int32
	listedGain float64
	// nonzero lists the rows in which the entering column has a part.
	nonzero []int32
}

type column struct {
	cost    float64
	entries []entry
}

type entry struct {
	row   int
	value float64
}

// newSimplex starts from a column for each row that covers one unit at the row's penalty. It keeps its columns in room, which may be nil.
func newSimplex(demand, penalty []float64, room []column) *simplex {
	n := len(demand)
	s := &simplex{rows: n, basis: make([]int, n), inverse: make([]float64, n*n),
		values: make([]float64, n), duals: make([]float64, n), alpha: make([]float64, n), nonzero: make([]int32, 0, n)}
	units := make([]entry, 2*n)
	s.columns = room[:0]
	for i := range demand {
		units[2*i], units[2*i+1] = entry{i, -1}, entry{i, 1}
		s.columns = append(s.columns, column{0, units[2*i : 2*i+1]}, column{penalty[i], units[2*i+1 : 2*i+2]})
	}
	s.startOver(demand)
	return s
}

// startOver keeps the columns for another demand.
func (s *simplex) startOver(demand []float64) {
	n := s.rows
	clear(s.inverse)
	for i, d := range demand {
		s.basis[i], s.inverse[i*n+i], s.values[i] = 2*i+1, 1, d
		if d <= 0 {
			s.basis[i], s.inverse[i*n+i], s.values[i] = 2*i, -1, -d
		}
	}
}

// own is the number of columns that the simplex made itself.
func (s *simplex) own() int { return 2 * s.rows }

// solve pivots until no column improves, or the pivots are spent.
func (s *simplex) solve(pivots int) {
	s.shortlist = s.shortlist[:0]
	for done := range pivots {
		if done%refreshEvery == 0 {
			s.refreshDuals()
		}
		entering, gain := s.entering()
		if entering < 0 || !s.pivot(entering, gain) {
			break
		}
	}
	s.refreshDuals()
}

func (s *simplex) refreshDuals() {
	n := s.rows
	for i, c := range s.basis {
		s.alpha[i] = s.columns[c].cost
	}
	for j := range n {
		total := 0.0
		for i, v := range s.inverse[j*n : (j+1)*n] {
			total += float64(s.alpha[i] * v)
		}
		s.duals[j] = total
	}
	s.work += n * n / 4
}

func (s *simplex) worth(c *column) float64 {
	total, duals := 0.0, s.duals
	for _, e := range c.entries {
		total += float64(duals[e.row] * e.value)
	}
	return total
}

// entering returns a column with a great gain, or -1 if none gains. It reads all columns only when the shortlist has gone stale.
func (s *simplex) entering() (int, float64) {
	best, gain := s.bestListed()
	if best >= 0 && gain >= staleGain*s.listedGain {
		return best, gain
	}
	s.shortlist = slices.Grow(s.shortlist[:0], len(s.columns))[:len(s.columns)]
	for i := range s.shortlist {
		s.shortlist[i] = int32(i)
	}
	best, s.listedGain = s.bestListed()
	return best, s.listedGain
}

// bestListed drops the columns that do not gain from the shortlist, and returns the best of the others.
func (s *simplex) bestListed() (best int, bestGain float64) {
	kept, read := s.shortlist[:0], 0
	best = -1
	for _, i := range s.shortlist {
		c := &s.columns[i]
		read += len(c.entries) + 2
		if gain := s.worth(c) - c.cost; gain > float64(1e-8*c.cost)+1e-11 {
			if kept = append(kept, i); gain > bestGain {
				best, bestGain = int(i), gain
			}
		}
	}
	s.shortlist, s.work = kept, s.work+read/3
	return best, bestGain
}

// addScaled adds factor times one vector to another.
func addScaled(to, from []float64, factor float64) {
	for len(to) >= 4 && len(from) >= 4 {
		to[0] += float64(from[0] * factor)
		to[1] += float64(from[1] * factor)
		to[2] += float64(from[2] * factor)
		to[3] += float64(from[3] * factor)
		to, from = to[4:], from[4:]
	}
	for i, v := range from {
		to[i] += float64(v * factor)
	}
}

func (s *simplex) pivot(entering int, gain float64) bool {
	n, alpha := s.rows, s.alpha
	clear(alpha)
	for _, e := range s.columns[entering].entries {
		addScaled(alpha, s.inverse[e.row*n:(e.row+1)*n], e.value)
	}
	leaving, step := -1, math.Inf(1)
	s.nonzero = s.nonzero[:0]
	for i, a := range alpha {
		if math.Abs(a) < 1e-13 {
			alpha[i] = 0 // rounding error, which would fill the inverse
			continue
		}
		if s.nonzero = append(s.nonzero, int32(i)); a > 1e-9 {
			// Among near ties the largest pivot is the most stable.
			if ratio := max(s.values[i], 0) / a; ratio < step-1e-12 || ratio <= step+1e-12 && a > alpha[leaving] {
				leaving, step = i, ratio
			}
		}
	}
	if leaving < 0 {
		return false
	}
	pivot := alpha[leaving]
	for j := range n {
		column := s.inverse[j*n : (j+1)*n]
		if math.Abs(column[leaving]) < 1e-13 {
			column[leaving] = 0
			continue
		}
		scaled := column[leaving] / pivot
		if 2*len(s.nonzero) > n {
			addScaled(column, alpha, -scaled)
		} else {
			for _, i := range s.nonzero {
				column[i] -= float64(alpha[i] * scaled)
			}
		}
		column[leaving] = scaled
		s.duals[j] -= float64(gain * scaled)
		s.work += min(n, 2*len(s.nonzero))/6 + 1
	}
	addScaled(s.values, alpha, -step)
	s.work += n + n*len(s.columns[entering].entries)/6
	s.basis[leaving], s.values[leaving] = entering, step
	return true
}

func (s *simplex) objective() float64 {
	total := 0.0
	for i, c := range s.basis {
		total += float64(s.columns[c].cost * s.values[i])
	}
	return total
}
