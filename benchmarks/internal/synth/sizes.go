package synth

// Each method here draws one app of one replica, with no rules.

// Sized returns an app of that size, with a new name.
func (g *Generator) Sized(milliCPU, memoryMi int64) App {
	return App{Name: "app-" + g.suffix(), Replicas: 1, MilliCPU: milliCPU, MemoryMi: memoryMi}
}

// Service has the round sizes that people type.
func (g *Generator) Service() App {
	milliCPU := Pick[int64](g, 50, 100, 100, 200, 250, 250, 500, 500, 500, 750, 1000, 1000, 1500, 2000, 4000)
	giPerCore := Pick[int64](g, 1, 2, 2, 3, 4, 4, 6, 8)
	a := g.Sized(milliCPU, milliCPU*giPerCore*1024/1000)
	a.Stateful = g.Chance(0.125)
	return a
}

// Job has whole cores, and up to 8 GiB for each.
func (g *Generator) Job() App {
	cores := Pick[int64](g, 1, 2, 2, 2, 3, 4, 6, 7, 8, 12, 14, 16)
	return g.Sized(cores*1000, cores*1024*(1+g.Int64N(8)))
}

// GPUJob mostly has one GPU. Its cores and memory grow with its GPUs.
func (g *Generator) GPUJob() App {
	gpus := int64(1)
	if g.Chance(0.15) {
		gpus = Pick[int64](g, 2, 4, 8)
	}
	a := g.Sized(gpus*1000*Pick[int64](g, 3, 4, 6, 8, 11, 12), gpus*1024*Pick[int64](g, 8, 16, 24, 32, 48))
	a.GPUs = gpus
	return a
}

// Tuned has a size of its own, as a vertical autoscaler gives it.
func (g *Generator) Tuned() App {
	milliCPU := min(g.Around(400, 1), 8000)
	memoryMi := min(milliCPU*g.Around(3, 0.7), 32<<10)
	return g.Sized(10+int64(milliCPU), 32+int64(memoryMi))
}
