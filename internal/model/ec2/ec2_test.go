package ec2

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLabelsComeFromTheName(t *testing.T) {
	for name, want := range map[string][4]string{
		"m7i-flex.large":     {"m", "7", "m7i-flex", "large"},
		"im4gn.xlarge":       {"im", "4", "im4gn", "xlarge"},
		"u-6tb1.56xlarge":    {"u", "1", "u-6tb1", "56xlarge"},
		"u7i-12tb.224xlarge": {"u", "7", "u7i-12tb", "224xlarge"},
		"c7i.metal-24xl":     {"c", "7", "c7i", "metal-24xl"},
		"mac-m4.metal":       {"mac", "", "mac-m4", "metal"},
	} {
		labels := (&Type{Name: name}).Labels()
		got := [4]string{labels[LabelPrefix+"category"], labels[LabelPrefix+"generation"], labels[LabelPrefix+"family"], labels[LabelPrefix+"size"]}
		assert.Equal(t, want, got, name)
	}
}

func TestEveryCellOfTheTableIsRead(t *testing.T) {
	var written strings.Builder
	require.NoError(t, WriteTable(&written, Types()))
	assert.Equal(t, strings.Fields(table), strings.Fields(written.String()))
}
