package report

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
)

// addDevices counts what pods claim as if they requested it. The pods of a shared claim each bear an equal part.
func (l *ledger) addDevices(uses []binpack.DeviceUse) {
	type share struct {
		claim string
		name  corev1.ResourceName
	}
	sharers := lo.CountValuesBy(uses, func(use binpack.DeviceUse) share { return share{use.Claim, use.Resource} })
	totals := map[*account]amounts{}
	for _, use := range uses {
		e, known := l.pods[use.Pod]
		if !known {
			continue
		}
		part := float64(use.Count)
		if use.Claim != "" {
			part /= float64(sharers[share{use.Claim, use.Resource}])
		}
		e.size = &size{amounts: lo.Assign(e.size.amounts)}
		e.size.amounts[use.Resource] += part
		l.pods[use.Pod] = e
		if totals[e.account] == nil {
			totals[e.account] = amounts{}
		}
		totals[e.account][use.Resource] += part
	}
	for a, total := range totals {
		for name, count := range total {
			sum := a.Requests[name]
			sum.Add(*resource.NewMilliQuantity(int64(round(count*1000, 0)), resource.DecimalSI))
			a.Requests[name] = sum
		}
	}
}

func describeDevices(use binpack.DeviceUse, _ int) string {
	if use.Claim != "" {
		return fmt.Sprintf("%d of %s, shared through %s", use.Count, use.Resource, use.Claim)
	}
	return fmt.Sprintf("%d of %s", use.Count, use.Resource)
}
