package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSteering(t *testing.T) {
	for name, tc := range map[string]struct {
		steering            Steering
		table, page, saving string
	}{
		"dearer": {
			Steering{UnsteeredCost: new(1.5)},
			"needs pods bound as planned; --unsteered, it is 1.5000 an hour, 1,095.00 a month", "1,095.00", "365.00 a month (25.0%), unsteered\n",
		},
		"the same":          {Steering{UnsteeredCost: new(1.0)}, "(--unsteered) costs no more", "costs no more", "730.00 a month (50.0%)\n"},
		"not computed":      {Steering{}, "needs pods bound as planned", "needs pods bound as planned", "730.00 a month (50.0%), if steered\n"},
		"unsteered already": {Steering{Unsteered: true}, "", "", "730.00 a month (50.0%)\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := emptyReport()
			r.launch("m.xlarge", 1, r.deploy("shop", "web", 1, "cpu", "1"))
			r.Steering, r.Today = tc.steering, &Today{Cost: 2, Nodes: 2}
			table, page := written(t, r.WriteTable), written(t, r.WriteHTML)
			assert.Contains(t, table, "Saving    "+tc.saving)
			if tc.steering.Unsteered {
				assert.NotContains(t, table, "Steering")
				assert.NotContains(t, page, "Unsteered, per month")
				return
			}
			assert.Contains(t, table, tc.table)
			assert.Contains(t, page, tc.page)
		})
	}
}
