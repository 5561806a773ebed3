package solver

import "math"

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
}

type column struct {
	cost    float64
	entries []entry
}

type entry struct {
	row   int
	value float64
}

// newSimplex starts from a column for each row that covers one unit at the row's penalty.
func newSimplex(demand, penalty []float64) *simplex {
	n := len(demand)
	s := &simplex{rows: n, basis: make([]int, n), inverse: make([]float64, n*n),
		values: make([]float64, n), duals: make([]float64, n), alpha: make([]float64, n)}
	for i, d := range demand {
		s.columns = append(s.columns, column{0, []entry{{i, -1}}}, column{penalty[i], []entry{{i, 1}}})
		s.basis[i], s.inverse[i*n+i], s.values[i] = 2*i+1, 1, d
		if d <= 0 {
			s.basis[i], s.inverse[i*n+i], s.values[i] = 2*i, -1, -d
		}
	}
	return s
}

// own is the number of columns that the simplex made itself.
func (s *simplex) own() int { return 2 * s.rows }

// solve pivots until no column improves, or the pivots are spent.
func (s *simplex) solve(pivots int) {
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
	total := 0.0
	for _, e := range c.entries {
		total += float64(s.duals[e.row] * e.value)
	}
	return total
}

// entering returns the column with the greatest gain, or -1.
func (s *simplex) entering() (int, float64) {
	best, bestGain := -1, 0.0
	for i := range s.columns {
		c := &s.columns[i]
		if gain := s.worth(c) - c.cost; gain > bestGain && gain > float64(1e-8*c.cost)+1e-11 {
			best, bestGain = i, gain
		}
		s.work += len(c.entries) / 2
	}
	return best, bestGain
}

func (s *simplex) pivot(entering int, gain float64) bool {
	n, alpha := s.rows, s.alpha
	clear(alpha)
	for _, e := range s.columns[entering].entries {
		for i, v := range s.inverse[e.row*n : (e.row+1)*n] {
			alpha[i] += float64(e.value * v)
		}
	}
	leaving, step := -1, math.Inf(1)
	for i, a := range alpha {
		if a > 1e-9 {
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
		if column[leaving] == 0 {
			continue
		}
		scaled := column[leaving] / pivot
		for i, a := range alpha[:len(column)] {
			column[i] -= float64(a * scaled)
		}
		column[leaving] = scaled
		s.duals[j] -= float64(gain * scaled)
		s.work += n / 4
	}
	for i, a := range alpha {
		s.values[i] -= float64(a * step)
	}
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
