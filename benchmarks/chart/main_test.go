package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The figures are made up.
const scores = `ok    a<b          9 nodes  cost 7.5    +0.10% on the best known  own bound  99.0% of the known one      10.0 ms  Karpenter: cost -25.0%, speed 100x
SHORT dear        12 nodes  cost 20.0   +9.00% on the best known  own bound  90.0% of the known one     100.0 ms  Karpenter: cost  +0.0%, speed 10x  (wanted 19)
ok    alone     5000 nodes  cost 900.0  +0.10% on the best known  own bound  99.0% of the known one     900.0 ms
1 of 3 short; 31.6228x Karpenter's speed; dear
`

func TestChart(t *testing.T) {
	results, err := parse(strings.NewReader(scores))
	require.NoError(t, err)
	assert.Equal(t, []result{{"a<b", 0.75, 0.01, 100}, {"dear", 1, 0.1, 10}}, results)

	svg := draw(results, "2 cores")
	var picture struct {
		Texts []string `xml:"text"`
		Dots  []struct {
			X float64 `xml:"cx,attr"`
		} `xml:"circle"`
	}
	require.NoError(t, xml.Unmarshal(svg, &picture))
	assert.Subset(t, picture.Texts, []string{"a<b", "-25.0%", "100×", "10ms", "1s", "2 cores"})
	var dots []float64
	for _, dot := range picture.Dots[2:] { // after the legend's
		dots = append(dots, (dot.X-timeLeft)/timeWidth)
	}
	assert.Equal(t, []float64{1, 0, 1, 0.5}, dots)
	assert.Contains(t, string(svg), "M170.0 82.0L350.0 82.0", "three quarters of the width")
}

func TestMisleadingInputIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no case",
		scores + "SHORT web  placed 1 of 2": `line 5: case "web" has no result`,
		scores + "0 of 3 short; 9x Karpenter's speed (recorded elsewhere: a rough guide)": "--peer",
		strings.Replace(scores, "speed 10x", "speed 0x", 1):                               "line 2",
	} {
		_, err := parse(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}
