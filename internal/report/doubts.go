package report

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
)

// Doubts are what the reader passed over or assumed, where that could change the figures.
type Doubts struct {
	Unread   []Unread  `json:"unread,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`
}

// Unread counts the objects of one kind that may make pods and were not understood.
type Unread struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Objects    int    `json:"objects"`
}

// A Warning is one kind of doubt about the input.
type Warning struct {
	Event string `json:"event"`
	Count int    `json:"count"`
	// Message names files and lines, which would make equal plans differ.
	Message string `json:"-"`
}

func (d Doubts) unreadObjects() int {
	return lo.SumBy(d.Unread, func(u Unread) int { return u.Objects })
}

// unreadPhrase returns "3 objects that may make pods (2 Widget, 1 Gadget)". Quote is given each kind.
func (d Doubts) unreadPhrase(quote func(string) string) string {
	kinds := lo.Map(d.Unread, func(u Unread, _ int) string { return fmt.Sprint(u.Objects, " ", quote(u.Kind)) })
	return fmt.Sprintf("%s that may make pods (%s)", count(d.unreadObjects(), "object"), some(kinds))
}

func (d Doubts) warningsPhrase(quote func(string) string) string {
	return strings.Join(lo.Map(d.Warnings, func(w Warning, _ int) string { return fmt.Sprintf("%s (%d)", quote(w.Event), w.Count) }), ", ")
}

// beyond returns the doubts that are new, or larger than they were.
func (d Doubts) beyond(old Doubts) Doubts {
	objects := lo.SliceToMap(old.Unread, func(u Unread) (string, int) { return u.Kind, u.Objects })
	counts := lo.SliceToMap(old.Warnings, func(w Warning) (string, int) { return w.Event, w.Count })
	return Doubts{
		Unread:   lo.Filter(d.Unread, func(u Unread, _ int) bool { return u.Objects > objects[u.Kind] }),
		Warnings: lo.Filter(d.Warnings, func(w Warning, _ int) bool { return w.Count > counts[w.Event] }),
	}
}

// Err is nil if there are no doubts.
func (d Doubts) Err() error {
	if len(d.Unread)+len(d.Warnings) == 0 {
		return nil
	}
	return fmt.Errorf("warnings could change the figures: %s", d.warningsPhrase(asIs))
}

// writeFacts adds the doubts to a summary, beside the figures that they could change.
func (d Doubts) writeFacts(t *text) {
	if len(d.Unread) > 0 {
		t.fact(yellow, "Not read", "%s", d.unreadPhrase(asIs))
	}
	if len(d.Warnings) > 0 {
		t.fact(yellow, "Warnings", "%s could change these figures", d.warningsPhrase(asIs))
	}
}

func asIs(s string) string { return s }
