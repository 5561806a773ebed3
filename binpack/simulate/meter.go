package simulate

import (
	"cmp"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

const intervalLength = 5 * time.Minute

// A meter adds up the report as time passes.
type meter struct {
	report Report
	// demands has, for each interval, how many pods each workload wanted in its middle.
	demands [][]int
	// gauges are true while gauged is set.
	gauges
	gauged bool
}

// gauges are the cluster between two changes.
type gauges struct {
	// rates is what each second adds.
	rates Figures
	// waiting and outdated are since when the oldest pending pod, and the oldest outdated node, have been so.
	waiting, outdated time.Time
}

// measured returns the part of the time that the report covers.
func (c *Cluster) measured() (from, until time.Time) {
	return c.timeOf(c.config.Day.From), c.timeOf(cmp.Or(c.config.Day.Until, longestDay))
}

// interval returns the one that a time is in, with its number, or nil outside the report.
func (c *Cluster) interval(t time.Time) (*Interval, int) {
	from, until := c.measured()
	if t.Before(from) || !t.Before(until) {
		return nil, 0
	}
	n := int(t.Sub(from) / intervalLength)
	for len(c.report.Intervals) <= n {
		start := c.config.Day.From + Seconds(len(c.report.Intervals))*Seconds(intervalLength.Seconds())
		c.report.Intervals, c.demands = append(c.report.Intervals, Interval{From: start, Until: start}), append(c.demands, nil)
	}
	return &c.report.Intervals[n], n
}

// count notes something that happens now, if the report covers it.
func (c *Cluster) count(note func(*Report, *Interval)) {
	if part, _ := c.interval(c.now); part != nil {
		note(&c.report, part)
	}
}

// measure adds the time from now until then, in which nothing changes.
func (c *Cluster) measure(then time.Time) {
	from, _ := c.measured()
	for t := lo.Latest(c.now, from); t.Before(then); {
		part, n := c.interval(t)
		if part == nil {
			return
		}
		if !c.gauged {
			c.gauges, c.gauged = c.gauge(), true
		}
		start := from.Add(time.Duration(n) * intervalLength)
		if !t.After(start.Add(intervalLength / 2)) {
			c.demands[n] = lo.Map(c.workloads, func(w *workload, _ int) int { return w.replicas + w.jobs })
		}
		_, until := c.measured()
		end := lo.Earliest(then, until, start.Add(intervalLength))
		part.add(c.rates, end.Sub(t).Seconds())
		part.Until = Seconds(end.Sub(c.config.Start).Seconds())
		since := func(t time.Time) Seconds { return Seconds(end.Sub(cmp.Or(t, end)).Seconds()) }
		c.report.LongestWait = max(c.report.LongestWait, since(c.waiting))
		c.report.LongestDrift = max(c.report.LongestDrift, since(c.outdated))
		t = end
	}
}

func (c *Cluster) gauge() gauges {
	const minute, hour = 60, 3600
	var g gauges
	fullest := 0.0
	for _, m := range c.machines {
		pods := float64(lo.CountBy(m.pods, func(p *pod) bool { return !cluster.OfNode(p.Pod) }))
		g.rates.Pods += pods
		fullest = max(fullest, pods)
		if m.instance == nil {
			continue
		}
		g.rates.Nodes++
		g.outdated = cmp.Or(g.outdated, m.outdated)
		if c.config.Day.BillingPeriod == 0 {
			g.rates.charge(m, 1.0/hour)
		}
	}
	g.rates.LargestShare = fullest / max(g.rates.Pods, 1)
	for _, p := range c.pods {
		if cluster.Pending(p.Pod) {
			g.rates.PendingPodMinutes += 1.0 / minute
			g.waiting = cmp.Or(g.waiting, p.CreationTimestamp.Time)
		}
	}
	replicated := 0.0
	for _, w := range c.workloads {
		if w.Job {
			continue
		}
		ready := w.ready()
		g.rates.MissingPodMinutes += float64(max(0, w.replicas-ready)) / minute
		if ready == 0 && w.replicas > 0 {
			g.rates.DownMinutes += 1.0 / minute
		}
		if running, together := w.placement(); running > 1 {
			replicated++
			g.rates.Exposed += lo.Ternary(together, 1.0, 0)
		}
	}
	g.rates.Exposed /= max(replicated, 1)
	return g
}

// placement counts the workload's bound pods that are not stopping, and reports whether one node has them all.
func (w *workload) placement() (running int, together bool) {
	var first *machine
	together = true
	for _, p := range w.pods {
		if p.machine != nil && p.isLive() {
			running++
			first = cmp.Or(first, p.machine)
			together = together && p.machine == first
		}
	}
	return running, together
}
