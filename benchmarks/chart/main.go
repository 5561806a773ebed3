// Chart draws nodepack's cost and time beside Karpenter's, from the text of a scoring run that timed both:
//
//	go run ./benchmarks/chart -o docs/images/performance.svg < scores.txt
//
// The text has a line for each case, such as
//
//	ok  web-300  9 nodes  cost 11.6  ...  20.0 ms  Karpenter: cost -15.9%, speed 52x
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// A result compares the two on one case.
type result struct {
	name string
	// cost is nodepack's as a fraction of Karpenter's.
	cost float64
	// speed is Karpenter's time over nodepack's.
	seconds, speed float64
}

func main() {
	output := flag.String("o", "docs/images/performance.svg", "the `file` to write")
	caption := flag.String("caption", "", "a line under the chart, for the effort and the machine")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	results, err := parse(os.Stdin)
	if err == nil {
		err = os.WriteFile(*output, draw(results, *caption), 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

var (
	caseLine = regexp.MustCompile(`^(?:ok|SHORT) +(\S+) `)
	figures  = regexp.MustCompile(` (\d+\.\d+) ms(?: +Karpenter: cost +([+-]\d+\.\d+)%, speed (\d+)x)?`)
)

// parse passes over the cases that Karpenter did not run, and refuses text that would make a misleading chart.
func parse(r io.Reader) ([]result, error) {
	var results []result
	lines := bufio.NewScanner(r)
	for number := 1; lines.Scan(); number++ {
		line := lines.Text()
		if strings.Contains(line, "recorded elsewhere") {
			return nil, fmt.Errorf("line %d: Karpenter was not timed in this run: score again with --peer", number)
		}
		name := caseLine.FindStringSubmatch(line)
		if name == nil {
			continue
		}
		found := figures.FindStringSubmatch(line)
		if found == nil {
			return nil, fmt.Errorf("line %d: case %q has no result", number, name[1])
		}
		if found[2] == "" {
			continue
		}
		milliseconds, err1 := strconv.ParseFloat(found[1], 64)
		change, err2 := strconv.ParseFloat(found[2], 64)
		speed, err3 := strconv.ParseFloat(found[3], 64)
		if errors.Join(err1, err2, err3) != nil || milliseconds == 0 || speed == 0 {
			return nil, fmt.Errorf("line %d: case %q has a time or a speed that a logarithmic scale cannot show", number, name[1])
		}
		results = append(results, result{name[1], 1 + change/100, milliseconds / 1000, speed})
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if len(results) == 0 {
		return nil, errors.New("standard input has no case with a result for Karpenter")
	}
	return results, nil
}
