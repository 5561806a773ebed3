package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

func FuzzRead(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text, false)
	}
	for _, fault := range faults() {
		f.Add(fault.input, false)
	}
	f.Add(strings.Join(dump(), ""), true)
	f.Add(zonalClass+workload("apps/v1", "StatefulSet", "name: db", "volumeClaimTemplates: [{metadata: {name: data}}]"), false)
	f.Fuzz(func(t *testing.T, text string, fromScratch bool) {
		c, err := tryRead(Options{FromScratch: fromScratch, HPAMax: fromScratch}, text)
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "standard input:"), "the error names the file: %v", err)
			return
		}
		require.Len(t, lo.UniqBy(c.Request.Pods, func(pod *corev1.Pod) string { return cluster.Key(pod) }), len(c.Request.Pods), "each pod has its own name")
	})
}

// FuzzCutItems checks that parsing a list item by item finds what parsing it whole does.
func FuzzCutItems(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := span{text: []byte(text)}
		replaceLoneReturns(file.text)
		docs, err := documents(file)
		if err != nil || len(docs) != 1 {
			return
		}
		whole, err := new(reader).parseYAML(docs[0], typeMeta{})
		if err != nil {
			return
		}
		cut, err := new(reader).splitYAML(docs[0])
		require.NoError(t, err)
		require.Len(t, cut, len(whole))
		for i := range whole {
			require.True(t, json.Valid(cut[i].text))
			require.Equal(t, whole[i].head, cut[i].head)
			require.Equal(t, string(whole[i].text), string(cut[i].text))
		}
	})
}
