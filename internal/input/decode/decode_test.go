package decode_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/input/decode"
)

func fileWith(t *testing.T, content string) *os.File {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	file := lo.Must(os.Open(path))
	t.Cleanup(func() { file.Close() })
	return file
}

func TestTextIsUTF8HoweverItWasSaved(t *testing.T) {
	for _, want := range []string{"", "a", strings.Repeat("é 日本\n", 1000)} {
		wide := func(order unicode.Endianness) string {
			return lo.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(want))
		}
		for _, saved := range []string{want, "\ufeff" + want, wide(unicode.LittleEndian), wide(unicode.BigEndian)} {
			for _, r := range []io.Reader{strings.NewReader(saved), fileWith(t, saved)} {
				got, err := decode.Text(r, 1<<20)
				require.NoError(t, err)
				assert.Equal(t, want, string(got))
			}
		}
	}
}

func TestTextKeepsToTheLimit(t *testing.T) {
	const limit = 3<<20 + 5
	stream := strings.Repeat("abc", 2<<20)
	assert.Equal(t, stream[:limit], string(lo.Must(decode.Text(strings.NewReader(stream[:limit]), limit))))
	assert.Equal(t, stream[:limit], string(lo.Must(decode.Text(fileWith(t, stream[:limit]), limit))))
	for _, size := range []int{limit + 1, len(stream)} {
		_, err := decode.Text(strings.NewReader(stream[:size]), limit)
		assert.ErrorIs(t, err, decode.ErrTooLarge)
	}

	file := fileWith(t, stream)
	_, err := decode.Text(file, 256<<10)
	assert.EqualError(t, err, "is larger than the limit of 256 KiB")
	assert.Zero(t, lo.Must(file.Seek(0, io.SeekCurrent)), "nothing is read")
}

func TestTextReportsAStreamThatBreaks(t *testing.T) {
	_, err := decode.Text(io.MultiReader(strings.NewReader("some text"), iotest.ErrReader(io.ErrUnexpectedEOF)), 100)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

type team struct {
	Name      string
	Share     float64
	Templates []corev1.PodTemplateSpec
}

func withCPU(amount string) string {
	return `{"templates": [{}, {"spec": {"containers": [{"resources": {"requests": {"cpu": ` + amount + `}}}]}}]}`
}

func TestStrictReadsJSONAndYAMLAlike(t *testing.T) {
	// The name is a commit hash that looks like an absurd number.
	const template = `{"spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}}`
	for _, text := range []string{
		`{"NAME": "12e45678", "share": 0.5, "templates": [` + template + `,` + template + `]}`,
		"# A comment.\n---\nname: '12e45678'\nShare: 0.5\ntemplates:\n- &t " + template + "\n- *t\n---\n",
	} {
		got, err := decode.Strict[team]([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, "12e45678", got.Name)
		assert.Equal(t, 0.5, got.Share)
		require.Len(t, got.Templates, 2)
		assert.EqualValues(t, 500, got.Templates[1].Spec.Containers[0].Resources.Requests.Cpu().MilliValue())
	}
}

func faults() map[string]string {
	const cpu = "templates[1].spec.containers[0].resources.requests.cpu: "
	bomb := []byte("l0: &l0 lol\n")
	for i := 1; i <= 30; i++ {
		bomb = fmt.Appendf(bomb, "l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	return map[string]string{
		"# nothing":                          "is empty",
		"---\n---\nname: a":                  "starts with an empty document",
		"name: a\n---\nname: b":              "has more than one YAML document",
		"name: a\nname: b":                   `line 2: key "name" already set`,
		"name: a\n\tshare: 1":                "line 2",
		"[1]":                                "must be a mapping, not a list",
		"share: half":                        `share: must be a number, not "half"`,
		"templates: [{spec: {nodNme: a}}]":   "templates[0].spec.nodNme: is an unknown field",
		withCPU(`"2 cores"`):                 cpu + `"2 cores" is not a quantity`,
		withCPU(`"1e-999999999"`):            cpu + `"1e-999999999" is out of range`,
		withCPU(`" -.1e-999999999"`):         cpu + `" -.1e-999999999" is out of range`,
		withCPU(`-1e-999999999`):             cpu + `"-1e-999999999" is out of range`,
		withCPU(`'1e-999999999'`):            cpu + `"1e-999999999" is out of range`,
		withCPU(`"1e-999999999", "cpu": 1`):  "a key is given twice",
		"name: a\ntemplates: &a [*a]":        "line 2: an alias contains itself",
		string(bomb):                         "expand beyond the limit of 64 MiB",
		`{"name": "\"1e999\"", "share": {}}`: "share: must be a number, not a mapping",
	}
}

func TestStrictNamesTheFault(t *testing.T) {
	for text, want := range faults() {
		_, err := decode.Strict[team]([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
	_, err := decode.Strict[team]([]byte(strings.Repeat("#", 16<<20+1)))
	assert.ErrorContains(t, err, "limit of 16 MiB for YAML")
}

func TestDescribe(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"name\": x}": "line 2: invalid character 'x' looking for beginning of value",
		"{\n\"name\": 1}": "line 2: Name: a JSON number does not belong here",
		"[]":              "holds a JSON array, not a mapping",
	} {
		err := json.Unmarshal([]byte(text), new(team))
		assert.EqualError(t, decode.Describe(err, []byte(text)), want)
		assert.EqualError(t, decode.Describe(err, nil), strings.TrimPrefix(want, "line 2: "))
	}
	assert.NoError(t, decode.Describe(nil, []byte("{}")))
}

func FuzzStrict(f *testing.F) {
	for text := range faults() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(_ *testing.T, text []byte) { _, _ = decode.Strict[team](text) })
}
