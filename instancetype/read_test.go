package instancetype_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/instancetype"
)

// resources builds a list from names and quantities in turn.
func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func everyField() *instancetype.Catalog {
	return &instancetype.Catalog{Source: "a rack and a cloud", InstanceTypes: []instancetype.InstanceType{
		{Name: "least", Capacity: resources("cpu", "1", "memory", "2Gi"), Offerings: []instancetype.Offering{{}}},
		{
			Name: "most", Labels: map[string]string{"kubernetes.io/arch": "arm64"},
			Capacity:     resources("cpu", "8", "memory", "32Gi", "nvidia.com/gpu", "1", "pods", "58"),
			Overhead:     resources("cpu", "90m", "memory", "1500Mi"),
			VolumeLimits: map[string]int32{"disk.example.com": 16},
			Offerings: []instancetype.Offering{
				{Zone: "a", CapacityType: instancetype.Spot, Price: 0.25, Unavailable: true},
				{Zone: "a", CapacityType: instancetype.Reserved, Price: 0.01, Labels: map[string]string{"disk.example.com/zone": "a"}, Count: new(int32(3))},
			},
		},
	}}
}

const everyFieldYAML = `# A comment, then an empty document.
---
---
source: a rack and a cloud
instanceTypes:
- name: least
  capacity: {cpu: 1, memory: 2Gi}
  offerings: [{price: 0}]
- name: most
  labels: {kubernetes.io/arch: arm64}
  capacity: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1, pods: "58"}
  overhead: {cpu: 90m, memory: 1500Mi}
  volumeLimits: {disk.example.com: 16}
  offerings:
  - {zone: &zone a, capacityType: spot, price: 0.25, unavailable: true}
  - {zone: *zone, capacityType: reserved, price: 0.01, labels: {disk.example.com/zone: a}, count: 3}
---
`

// version1 returns a file that must never change: users have files like it.
func version1(t testing.TB) string {
	data, err := os.ReadFile("testdata/version1.json")
	require.NoError(t, err)
	return string(data)
}

func corpusCatalog(t testing.TB, name string) *instancetype.Catalog {
	corpus := os.Getenv("NODEPACK_CORPUS")
	if corpus == "" {
		t.Skip("NODEPACK_CORPUS does not name the folder with the reference catalogs")
	}
	data, err := os.ReadFile(filepath.Join(corpus, "catalogs", name))
	require.NoError(t, err)
	catalog, err := instancetype.Read(bytes.NewReader(data))
	require.NoError(t, err)
	return catalog
}

func TestReadGivesOneCatalogForEverySpelling(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for format, text := range map[string]string{
		"version 1":    version1(t),
		"no version":   strings.Replace(version1(t), `"version":1,`, "", 1),
		"bare numbers": strings.Replace(version1(t), `"cpu":"8"`, `"cpu":8`, 1),
		"YAML":         everyFieldYAML,
	} {
		wide, err := utf16.NewEncoder().String(text)
		require.NoError(t, err)
		for saved, text := range map[string]string{
			"plain": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\ufeff" + text, "UTF-16": wide,
		} {
			t.Run(format+" "+saved, func(t *testing.T) {
				got, err := instancetype.Read(strings.NewReader(text))
				require.NoError(t, err)
				assert.Equal(t, everyField(), got)
			})
		}
	}
}

func TestWriteMakesVersion1(t *testing.T) {
	var out strings.Builder
	require.NoError(t, everyField().Write(&out))
	assert.Equal(t, version1(t), out.String())
}

func TestWriteRefusesAnInvalidCatalog(t *testing.T) {
	catalog := everyField()
	catalog.InstanceTypes[0].Name = "most"
	var out strings.Builder
	require.ErrorContains(t, catalog.Write(&out), "is used twice")
	assert.Empty(t, out.String())
}

func TestReadNamesTheFault(t *testing.T) {
	inJSON := func(from, to string) string { return strings.Replace(version1(t), from, to, 1) }
	inYAML := func(from, to string) string { return strings.Replace(everyFieldYAML, from, to, 1) }
	bomb := "instanceTypes: [&t {offerings: [&o {labels: {a: b}}" +
		strings.Repeat(",*o", 3000) + "]}" + strings.Repeat(",*t", 3000) + "]"
	for name, tc := range map[string]struct{ text, want string }{
		"empty":              {"# nothing\n", "catalog: is empty"},
		"no types":           {`{}`, "instanceTypes: is missing"},
		"a list":             {`[]`, "holds a JSON array"},
		"cut short":          {version1(t)[:150], "did not find expected"},
		"newer":              {inJSON(`"version":1`, `"version":2,"novel":1`), "version: 2 is newer than this nodepack"},
		"newer YAML":         {inYAML("source:", "novel: 1\nversion: 2\nsource:"), "version: 2 is newer than this nodepack"},
		"version as text":    {inJSON(`"version":1`, `"version":"1"`), "version: a JSON string"},
		"version 0":          {inJSON(`"version":1`, `"version":0`), "version: 0 is not"},
		"misspelt":           {inJSON("overhead", "overheads"), `unknown field "instanceTypes[1].overheads"`},
		"wrong case":         {inJSON(`"zone"`, `"Zone"`), `unknown field "instanceTypes[1].offerings[0].Zone"`},
		"misspelt YAML":      {inYAML("overhead", "overheads"), "line 12: field overheads is unknown"},
		"escape in YAML":     {inYAML("overhead", `"\e[2J"`), `field \x1b[2J is unknown`},
		"repeated":           {inJSON(`"price":0}`, `"price":0,"price":1}`), "duplicate field"},
		"repeated YAML":      {inYAML("price: 0}", "price: 0, price: 1}"), `"price" already defined`},
		"no price":           {inJSON(`"price":0.25,`, ""), `instance type "most": offerings[0].price: is missing`},
		"null price":         {inYAML("price: 0.25", "price: "), `instance type "most": offerings[0].price: is missing`},
		"null offering":      {inYAML("[{price: 0}]", "[null]"), `instance type "least": offerings[0].price: is missing`},
		"no offerings":       {inJSON(`,"offerings":[{"price":0}]`, ""), `instance type "least": offerings: is missing`},
		"price as text":      {inJSON("0.25", `"0.25"`), "line 3: instanceTypes.offerings.price: a JSON string does not belong"},
		"price as YAML text": {inYAML("0.25", "$1"), "line 15: a YAML str `$1` does not belong here"},
		"NaN":                {inYAML("0.25", ".nan"), "offerings[0].price: NaN"},
		"unit":               {inJSON("32Gi", "32GB"), `instance type "most": capacity["memory"]: "32GB" is not a quantity`},
		"endless exponent":   {inJSON("32Gi", "1e-999999999"), "is not a quantity"},
		"two documents":      {everyFieldYAML + everyFieldYAML, "more than one YAML document"},
		"alias bomb":         {bomb, "expand beyond the limit"},
		"long alias":         {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "expand beyond the limit"},
		"many keys":          {"{" + strings.Repeat("a: 1,", 10_000) + "}", "expand beyond the limit"},
		"alias to itself":    {"instanceTypes: &a [*a]", "line 1"},
		"many values":        {strings.Repeat(",", 10_000_001), "limit of 10000000 values"},
		"too many":           {`{"instanceTypes":[{}` + strings.Repeat(",{}", 100_000) + "]}", "100001 is more than the limit of 100000"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := instancetype.Read(strings.NewReader(tc.text))
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

func TestReadCorpus(t *testing.T) {
	assert.Len(t, corpusCatalog(t, "aws.json").InstanceTypes, 1345)
	assert.Len(t, corpusCatalog(t, "aws-spot.json").InstanceTypes, 1345)
}

// FuzzRead checks that whatever is read can be written, and reads back as the same file.
func FuzzRead(f *testing.F) {
	f.Add(version1(f))
	f.Add(everyFieldYAML)
	f.Fuzz(func(t *testing.T, text string) {
		catalog, err := instancetype.Read(strings.NewReader(text))
		if err != nil {
			return
		}
		var first, second strings.Builder
		require.NoError(t, catalog.Write(&first))
		again, err := instancetype.Read(strings.NewReader(first.String()))
		require.NoError(t, err)
		require.NoError(t, again.Write(&second))
		assert.JSONEq(t, first.String(), second.String())
	})
}

func TestAnInterruptionRateIsWrittenAndRead(t *testing.T) {
	catalog := everyField()
	catalog.InstanceTypes[1].Offerings[0].InterruptionRate = 0.1
	var text bytes.Buffer
	require.NoError(t, catalog.Write(&text))
	read, err := instancetype.Read(&text)
	require.NoError(t, err)
	assert.InDelta(t, 0.1, read.InstanceTypes[1].Offerings[0].InterruptionRate, 0)
}
