package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// Figures are the sums that a [Report] has for the whole day, and for each part of it. Money is in the catalog's currency.
type Figures struct {
	Bill float64 `json:"bill"`
	// OnDemand is the part of the bill that a savings plan could cover.
	OnDemand float64 `json:"onDemand"`
	// Floor is the bill if all pods were packed afresh every five minutes, with no boots, no waiting and no shortages.
	// Beyond a day it is sampled hourly.
	// A report of more than a day samples that once an hour.
	Floor     float64 `json:"floor"`
	Evictions int     `json:"evictions"`
	// PendingPodMinutes sums the time that pods had no node.
	PendingPodMinutes float64 `json:"pendingPodMinutes"`
	// DownMinutes sums the time that Deployments and StatefulSets wanted pods and had none that was ready.
	DownMinutes float64 `json:"downMinutes"`
	// MissingPodMinutes sums the ready pods that they lacked.
	MissingPodMinutes float64 `json:"missingPodMinutes"`

	// The rest are means over time. Pods counts bound ones, without those of DaemonSets, and Nodes counts instances.
	Pods  float64 `json:"pods"`
	Nodes float64 `json:"nodes"`
	// LargestShare is the share of the pods that is on the fullest node.
	LargestShare float64 `json:"largestShare"`
	// Exposed is the share of the workloads with several running replicas that have them all on one node.
	Exposed float64 `json:"exposed"`
}

// A Report is what a day cost, and what the workloads went through.
type Report struct {
	Figures
	Launches int `json:"launches"`
	// Killed counts the pods that still ran on a node when it was lost.
	Killed int `json:"killed"`
	// LongestWait is that of one pod for a node, and LongestDrift is how long a node stayed once it was outdated.
	LongestWait  Seconds `json:"longestWait"`
	LongestDrift Seconds `json:"longestDrift"`
	// Faults counts what must never happen, also before [Day.From]: a binding that the filters refuse,
	// a node terminated under a pod, and an eviction against an annotation. FirstFaults describes up to 20.
	Faults      int      `json:"faults"`
	FirstFaults []string `json:"firstFaults,omitempty"`
	// Intervals are the day's parts of five minutes each. The last may be shorter.
	Intervals []Interval `json:"intervals"`
}

// An Interval is a part of the day.
type Interval struct {
	From  Seconds `json:"from"`
	Until Seconds `json:"until"`
	Figures
}

// Report returns the figures from [Day.From] up to now, or to [Day.Until] if that has passed. Most of its time goes to the floor.
func (c *Cluster) Report(ctx context.Context) (*Report, error) {
	unlock := c.lock()
	r, demands, workloads, others := c.report, slices.Clone(c.demands), slices.Clone(c.workloads), c.others
	r.FirstFaults, r.Intervals = slices.Clone(r.FirstFaults), append([]Interval{}, r.Intervals...)
	unlock()

	hourly := map[string]float64{}
	const intervalsInAnHour = int(time.Hour / intervalLength)
	span := lo.Ternary(len(demands) > 24*intervalsInAnHour, intervalsInAnHour, 1)
	var length Seconds
	for i := range r.Intervals {
		part, sample := &r.Intervals[i], demands[min(i-i%span+span/2, len(demands)-1)]
		demand := fmt.Sprint(sample)
		if _, known := hourly[demand]; !known {
			cost, err := c.floor(ctx, others, workloads, sample)
			if err != nil {
				return nil, err
			}
			hourly[demand] = cost
		}
		part.Floor = hourly[demand] * (part.Until - part.From).Duration().Hours()
		r.add(part.Figures, 1)
		length += part.Until - part.From
		part.finish(part.Until - part.From)
	}
	r.finish(length)
	r.LongestWait, r.LongestDrift = Seconds(math.Round(float64(r.LongestWait))), Seconds(math.Round(float64(r.LongestDrift)))
	return &r, nil
}

// floor returns the hourly cost of a fresh plan for so many pods of each workload.
func (c *Cluster) floor(ctx context.Context, req binpack.Request, workloads []*workload, demand []int) (float64, error) {
	for i, pods := range demand {
		for n := range pods {
			req.Pods = append(req.Pods, workloads[i].newObject(workloads[i].podName(n), 0))
		}
	}
	plan, err := c.packer.Pack(ctx, req)
	if err != nil {
		return 0, err
	}
	return plan.Cost, ctx.Err()
}

func (f *Figures) charge(m *machine, hours float64) {
	cost := float64(m.price * hours)
	if f.Bill += cost; cmp.Or(m.instance.CapacityType, instancetype.OnDemand) == instancetype.OnDemand {
		f.OnDemand += cost
	}
}

// sums lists the figures that add up over time. Until finish, the means do too.
func (f *Figures) sums() []*float64 {
	return append(f.means(), &f.Bill, &f.OnDemand, &f.Floor, &f.PendingPodMinutes, &f.DownMinutes, &f.MissingPodMinutes)
}

func (f *Figures) means() []*float64 {
	return []*float64{&f.Pods, &f.Nodes, &f.LargestShare, &f.Exposed}
}

func (f *Figures) add(other Figures, times float64) {
	f.Evictions += other.Evictions
	sums := f.sums()
	for i, amount := range other.sums() {
		*sums[i] += float64(*amount * times)
	}
}

func (f *Figures) finish(length Seconds) {
	for _, mean := range f.means() {
		*mean /= float64(lo.Ternary(length > 0, length, 1))
	}
	for _, figure := range f.sums() {
		*figure = math.Round(*figure*1e6) / 1e6
	}
}

const mostFaultsListed = 20

func (c *Cluster) fault(format string, args ...any) {
	c.report.Faults++
	if len(c.report.FirstFaults) < mostFaultsListed {
		at := c.now.Sub(c.config.Start).Round(time.Second)
		c.report.FirstFaults = append(c.report.FirstFaults, fmt.Sprintf("at %s, ", at)+fmt.Sprintf(format, args...))
	}
}
