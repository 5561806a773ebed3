package solver

// A search improves a valid plan, stage by stage.
type search struct {
	*model
	best   *plan
	proven bool
}

func (s *search) improve(effort Effort) {}

func (s *search) priceBound() float64 {
	if s.proven && !s.FewestNodes && s.best.score.dropped == 0 {
		return s.best.score.cost
	}
	return s.lowerBound(s.best, s.prices())
}
