package solver

import (
	"cmp"
	"math"
	"slices"
)

// Any values for the classes prove a bound (Farley, 1990): if no node can hold more value than some multiple of its
// cost, all the pods cost at least their value over that multiple. This sees that pods come whole, which resource
// prices do not. Each node's most value is bounded from above by branch and bound: a good filling would prove nothing.

// patternBound returns that bound, or 0 as soon as it cannot beat the known one.
func patternBound(m *model, j *job, values map[*class]float64, guide *prices, known float64, work int) float64 {
	total, byRoot := 0.0, make([]float64, len(m.roster.classes))
	for _, c := range m.roster.classes {
		for variant := c; variant != nil; variant = variant.next {
			byRoot[c.root] = max(byRoot[c.root], values[variant])
		}
	}
	for _, l := range j.items {
		total += float64(byRoot[l.item.class.root] * float64(l.n))
	}
	k, multiple := &knapsack{m: m, free: make([]int64, m.dims)}, 1.0
	var previous []good
	for shape := range allowedToAny(j.items).All() {
		if m.stopped() || total/multiple <= known {
			return 0
		}
		k.load(j, shape, byRoot, guide.unit[shape*m.dims:(shape+1)*m.dims])
		if !m.isOffer(shape) {
			total -= k.ceiling(0)
			continue
		}
		twin := shape > 0 && m.cost[shape] == m.cost[shape-1] && slices.Equal(m.Shapes[shape].Room, m.Shapes[shape-1].Room)
		if twin && slices.EqualFunc(k.goods, previous, good.equal) {
			continue // the same node in another zone
		}
		previous = append(previous[:0], k.goods...)
		k.steps, k.best = work/4, float64(multiple*m.cost[shape])
		k.search(0, 0)
		if work -= work/4 - k.steps; k.best > 0 {
			multiple = max(multiple, k.best/m.cost[shape])
		}
	}
	return max(0, total/multiple*(1-1e-9))
}

// A knapsack bounds the most value on one shape.
type knapsack struct {
	m     *model
	goods []good
	free  []int64
	// unit folds all dimensions into one. density holds, for the goods from each on, their most value for a unit of each dimension.
	unit, density []float64
	// best is a value that nothing searched so far can exceed.
	best  float64
	steps int
}

type good struct {
	size        []int64
	value, bulk float64
	most        int
}

func (g good) equal(other good) bool {
	return g.value == other.value && g.most == other.most && slices.Equal(g.size, other.size)
}

func (k *knapsack) load(j *job, shape int, values, unit []float64) {
	k.goods, k.unit = k.goods[:0], unit
	copy(k.free, k.m.Shapes[shape].Room)
	for _, l := range j.items {
		g := good{size: l.item.size, value: values[l.item.class.root], most: l.n}
		if g.value <= 0 || !l.item.allowed.Has(shape) {
			continue
		}
		for _, t := range l.item.touches {
			if t.owns && t.adds > 0 {
				g.most = min(g.most, t.max/t.adds)
			}
		}
		g.bulk = k.bulk(g.size)
		k.goods = append(k.goods, g)
	}
	slices.SortFunc(k.goods, func(a, b good) int {
		return cmp.Or(cmp.Compare(b.value*a.bulk, a.value*b.bulk), slices.Compare(a.size, b.size))
	})
	merged := k.goods[:0]
	for _, g := range k.goods {
		if last := len(merged) - 1; last >= 0 && merged[last].value == g.value && slices.Equal(merged[last].size, g.size) {
			merged[last].most += g.most
		} else {
			merged = append(merged, g)
		}
	}
	dims := k.m.dims
	k.goods, k.density = merged, append(k.density[:0], make([]float64, (len(merged)+1)*dims)...)
	for i, g := range slices.Backward(k.goods) {
		for r, amount := range g.size {
			k.density[i*dims+r] = max(k.density[(i+1)*dims+r], g.value/float64(amount))
		}
	}
}

func (k *knapsack) bulk(size []int64) float64 {
	total := 0.0
	for r, amount := range size {
		total += float64(k.unit[r] * float64(amount))
	}
	return total
}

// ceiling bounds the value that the goods from the given one on can add: by each dimension alone,
// and by all folded into one and filled with fractions of the goods that fit.
func (k *knapsack) ceiling(from int) float64 {
	room, folded := k.bulk(k.free), 0.0
	for _, g := range k.goods[from:] {
		if k.steps--; !fitsWithin(g.size, k.free) {
			continue
		}
		if all := float64(g.bulk * float64(g.most)); all <= room {
			room, folded = room-all, folded+float64(g.value*float64(g.most))
			continue
		}
		folded += g.value * room / g.bulk
		break
	}
	for r, free := range k.free {
		if density := k.density[from*k.m.dims+r]; !math.IsInf(density, 1) {
			folded = min(folded, float64(density*float64(free)))
		}
	}
	return folded * (1 + 1e-12)
}

func (k *knapsack) search(from int, value float64) {
	k.best = max(k.best, value)
	for i := from; i < len(k.goods); i++ {
		g := &k.goods[i]
		if k.steps--; !fitsWithin(g.size, k.free) {
			continue
		}
		ceiling := value + k.ceiling(i)
		if ceiling <= k.best {
			return
		}
		if k.steps <= 0 {
			k.best = ceiling
			return
		}
		n := 0
		for ; n < g.most && fitsWithin(g.size, k.free); n++ {
			k.take(g, 1)
		}
		for ; n > 0; n-- {
			k.search(i+1, value+float64(g.value*float64(n)))
			k.take(g, -1)
		}
	}
}

func (k *knapsack) take(g *good, n int64) {
	for r, amount := range g.size {
		k.free[r] -= amount * n
	}
	k.steps--
}
