package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	jsonA = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"hostNetwork": true, "overhead": {"cpu": 0.5}}}`
	jsonB = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}, "spec": {"hostNetwork": true, "overhead": {"cpu": 0.5}}}`
	yamlA = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  hostNetwork: true\n  overhead:\n    cpu: 0.5\n"
	yamlB = "apiVersion: v1\nkind: Pod\nmetadata: {name: b}\nspec: {hostNetwork: yes, overhead: {cpu: 5e-1}}\n"
)

func asItem(indent, text string) string {
	return indent + "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "+indent) + "\n"
}

// spellings all hold the same two pods.
func spellings() map[string]string {
	untyped := strings.NewReplacer(`"apiVersion": "v1", "kind": "Pod", `, "", "apiVersion: v1\nkind: Pod\n", "")
	return map[string]string{
		"documents":          yamlA + "---\n" + yamlB,
		"markers":            "%YAML 1.1\n--- # first\n" + yamlA + "...\n---\nnull\n--- " + jsonB + "\n...\n",
		"joined with cat":    yamlA + "\ufeff---\n" + yamlB,
		"JSON stream":        jsonA + "\n" + jsonB,
		"JSON array":         "[" + jsonA + ", null,\n" + jsonB + "]",
		"JSON with comments": "# top\n[\n" + jsonA + ", # first\n" + jsonB + "]\n# end\n",
		"JSON list":          `{"apiVersion": "v1", "items": [` + jsonA + "," + jsonB + `], "kind": "List"}`,
		"JSON typed list":    `{"apiVersion": "v1", "kind": "PodList", "items": [` + untyped.Replace(jsonA+","+jsonB) + `]}`,
		"nested lists":       `{"kind": "List", "items": [{"kind": "List", "items": [` + jsonA + `]}, {"kind": "PodList", "items": null}, ` + jsonB + `]}`,
		"YAML list":          "apiVersion: v1\nitems:\n" + asItem("", yamlA) + "# between\n\n" + asItem("", yamlB) + "kind: List\nmetadata: {}\n",
		"YAML typed list":    "apiVersion: v1\nkind: PodList\nitems:\n" + asItem("  ", untyped.Replace(yamlA)) + asItem("  ", untyped.Replace(yamlB)),
		"anchors across items": `kind: List
items:
- &a {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostNetwork: true, overhead: {cpu: 0.5}}}
- metadata: {name: b}
  <<: [*a, {spec: {}}]
`,
	}
}

// savedForms are the ways in which editors and shells save the same text.
func savedForms(t *testing.T, text string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		require.NoError(t, err)
		return encoded
	}
	return map[string]string{
		"as it is":        text,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll("# top\n"+text, "\n", "\r"),
		"byte-order mark": "\ufeff" + text,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"comments":        "# Source: chart/a.yaml\n\n" + text + "\n# the end",
		"empty documents": "---\n---\n# nothing\n---\n" + text + "\n---\n\n---",
	}
}

func TestSpellings(t *testing.T) {
	want := read(t, jsonA, jsonB)
	require.Equal(t, []string{"a", "b"}, podNames(want))
	for name, text := range spellings() {
		for form, saved := range savedForms(t, text) {
			t.Run(name+"/"+form, func(t *testing.T) {
				got := read(t, saved)
				for _, pod := range got.Request.Pods {
					pod.APIVersion, pod.Kind = "v1", "Pod"
				}
				assert.Equal(t, want, got)
			})
		}
	}
}

func TestTextThatLooksLikeSyntax(t *testing.T) {
	c := read(t, `kind: Pod
metadata:
  name: a
  annotations:
    commit: "1234e567"
    day: 2025-01-01
    script: |
      ---
      items:
      - "x" \ {{ .Values }}
`)
	assert.Equal(t, map[string]string{"commit": "1234e567", "day": "2025-01-01", "script": "---\nitems:\n- \"x\" \\ {{ .Values }}\n"}, c.Request.Pods[0].Annotations)
}

func TestFolders(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": pod("name: a", ""), "deep/er/b.JSON": jsonB, "c.yml": pod("name: c", ""),
		"values.yaml": "replicas: 3", "README.md": "# {", ".git/d.yaml": "{", "empty/notes.txt": "",
	} {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	require.NoError(t, os.Symlink(root, filepath.Join(root, "loop")))

	c, err := Read([]string{root, filepath.Join(root, "a.yaml")}, Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, podNames(c))
	assert.Equal(t, map[string][]string{
		"notAManifest": {filepath.Join(root, "values.yaml:1")}, "linkedFolder": {filepath.Join(root, "loop")},
	}, warned(c))

	for name, want := range map[string]string{
		"values.yaml": "values.yaml:1: is not a Kubernetes manifest", "empty": "empty: holds no .yaml", "absent": "absent: no such file",
	} {
		_, err = Read([]string{filepath.Join(root, name)}, Options{})
		assert.ErrorContains(t, err, want)
	}
}
