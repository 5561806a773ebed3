package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// shareDecimals is the precision of a share in the plan file.
const shareDecimals = 9

const notPlaced = "not placed"

// A WorkloadShare is what a workload's pending pods ask for, and their part of the plan's cost.
type WorkloadShare struct {
	Workload
	// Pods counts the pending pods, placed or not.
	Pods          int `json:"pods"`
	Unschedulable int `json:"unschedulable,omitempty"`
	// Requests are summed over Pods.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Rules is a digest that changes when the pods' scheduling rules do.
	Rules string `json:"rules,omitempty"`
	// Cost is hourly.
	Cost float64 `json:"cost"`
	// Occasional is what a workload that is no steady load runs as. SteadyCost is the others' part of [Steady.Cost].
	Occasional string  `json:"occasional,omitempty"`
	SteadyCost float64 `json:"steadyCost,omitempty"`
}

// A NamespaceShare sums the workloads of one namespace.
type NamespaceShare struct {
	Namespace string  `json:"namespace"`
	Pods      int     `json:"pods"`
	Cost      float64 `json:"cost"`
}

// shareCost splits each new node's price among its pods, in proportion to the largest fraction that
// each takes of any one resource. The node's DaemonSets, reserve and waste are thus paid by those who need the node.
func (l *ledger) shareCost(plan *binpack.Plan) {
	var weights []float64
	for _, packing := range plan.Packings {
		allocatable := amountsOf(packing.Resources.Allocatable).per(packing.NodeCount())
		slot := 1 / cmp.Or(allocatable[corev1.ResourcePods], math.MaxInt32)
		for _, node := range packing.Nodes {
			weights = weights[:0]
			for _, name := range node.Pods {
				weight := slot
				for resource, amount := range l.pods[name].size.amounts {
					weight = max(weight, ratio(amount, allocatable[resource]))
				}
				weights = append(weights, weight)
			}
			total := lo.Sum(weights)
			for i, name := range node.Pods {
				l.pods[name].account.Cost += packing.Price * weights[i] / total
			}
		}
	}

	slices.SortFunc(l.accounts, func(a, b *account) int { return a.compare(b.Workload) })
	costs := lo.Map(l.accounts, func(a *account, _ int) float64 { return a.Cost })
	for i, cost := range apportion(costs, plan.Cost, shareDecimals) {
		l.accounts[i].Cost = cost
	}
	slices.SortStableFunc(l.accounts, func(a, b *account) int { return cmp.Compare(b.Cost, a.Cost) })
}

func namespaceShares(workloads []WorkloadShare) []NamespaceShare {
	shares := []NamespaceShare{}
	for namespace, members := range lo.GroupBy(workloads, func(w WorkloadShare) string { return w.Namespace }) {
		share := NamespaceShare{Namespace: namespace}
		for _, member := range members {
			share.Pods += member.Pods
			share.Cost += member.Cost
		}
		share.Cost = round(share.Cost, shareDecimals)
		shares = append(shares, share)
	}
	slices.SortFunc(shares, func(a, b NamespaceShare) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(a.Namespace, b.Namespace))
	})
	return shares
}

// A shareRow is a workload's or a namespace's part of the cost, as the table and the page show it.
type shareRow struct {
	name string
	pods int
	cost float64
	// instead takes the place of the figures, where a cost of nothing would mislead.
	instead string
	// share, hour and month are rounded so that each adds up over all rows.
	share, hour, month float64
}

// shareRows has a row for each of the file's workloads, and one for each of its namespaces.
func (f *File) shareRows() (workloads, namespaces []shareRow) {
	placed := map[string]int{}
	for _, w := range f.Workloads {
		row := shareRow{name: w.String(), pods: w.Pods, cost: w.Cost}
		if w.Unschedulable == w.Pods {
			row.instead = notPlaced
		} else if w.Occasional != "" && f.Steady != nil && w.Cost == 0 {
			row.instead = "occasional"
		}
		workloads = append(workloads, row)
		placed[w.Namespace] += w.Pods - w.Unschedulable
	}
	for _, n := range f.Namespaces {
		instead := lo.Ternary(placed[n.Namespace] == 0, notPlaced, "")
		namespaces = append(namespaces, shareRow{name: n.Namespace, pods: n.Pods, cost: n.Cost, instead: instead})
	}
	for _, rows := range [][]shareRow{workloads, namespaces} {
		costs := lo.Map(rows, func(row shareRow, _ int) float64 { return row.cost })
		hour, month := apportion(costs, f.Cost, hourDecimals), apportion(costs, f.Cost*hoursPerMonth, monthDecimals)
		for i, share := range apportion(costs, 1, 3) {
			rows[i].share, rows[i].hour, rows[i].month = share, hour[i], month[i]
		}
	}
	return workloads, namespaces
}

// apportion splits total in proportion to weights, into parts of so many decimals that add up to the rounded total.
// The units that rounding down leaves over go to the largest remainders.
func apportion(weights []float64, total float64, decimals int) []float64 {
	parts := make([]float64, len(weights))
	sum, scale := lo.Sum(weights), math.Pow10(decimals)
	if sum <= 0 {
		return parts
	}
	units := math.Round(total * scale)
	remainders := make([]float64, len(weights))
	for i, weight := range weights {
		parts[i], remainders[i] = math.Modf(weight / sum * units)
	}
	left := units - lo.Sum(parts)
	order := lo.Range(len(weights))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainders[b], remainders[a]) })
	for rank, i := range order {
		if float64(rank) < left {
			parts[i]++
		}
		parts[i] /= scale
	}
	return parts
}

func round(x float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.Round(x*scale) / scale
}
