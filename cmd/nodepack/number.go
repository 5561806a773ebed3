package main

import (
	"math"
	"strconv"
	"strings"
)

// parseNumber reads a number of 0 or more, which may end in a percent sign.
func parseNumber(text string) (number float64, percent, ok bool) {
	text, percent = strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return number, percent, err == nil && number >= 0 && !math.IsInf(number, 0)
}
