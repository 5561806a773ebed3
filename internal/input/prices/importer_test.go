package prices_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/prices"
)

func tryImport(options prices.Options, files ...string) (*instancetype.Catalog, string, error) {
	options.Now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	importer := prices.NewImporter(options)
	for i, text := range files {
		if err := importer.Read(fmt.Sprint("file", i+1), strings.NewReader(text)); err != nil {
			return nil, "", err
		}
	}
	catalog, warnings, err := importer.Catalog()
	return catalog, strings.Join(warnings, "\n"), err
}

// imported returns the catalog's types by name, and the warnings.
func imported(t *testing.T, options prices.Options, files ...string) (map[string]*instancetype.InstanceType, string) {
	t.Helper()
	catalog, warnings, err := tryImport(options, files...)
	require.NoError(t, err, warnings)
	types := map[string]*instancetype.InstanceType{}
	for _, it := range catalog.InstanceTypes {
		types[it.Name] = &it
	}
	return types, warnings
}

// offerings lists a type's offerings as in "zone-a spot 0.5".
func offerings(t *instancetype.InstanceType) (all []string) {
	for _, o := range t.Offerings {
		all = append(all, strings.TrimSpace(fmt.Sprint(o.Zone, " ", o.CapacityType, " ", o.Price)))
	}
	return all
}

// resources lists a type's capacity as in "cpu=2-70m memory=4Gi", less its overhead where it has one.
func resources(t *instancetype.InstanceType) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(t.Capacity)) {
		text := fmt.Sprint(name, "=", t.Capacity.Name(name, ""))
		if kept, ok := t.Overhead[name]; ok {
			text += "-" + kept.String()
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func TestOrderAndEncodingOfFilesDoNotMatter(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for name, files := range map[string][]string{
		"aws":   {awsTypes, awsZones, awsProducts, awsSpot},
		"azure": {azureSKUs, azurePrices},
		"gcp":   {gcpTypes, gcpPrices},
		"nodes": {nodeList, "name,price\nm5.large,0.1\n"},
	} {
		want, wantWarnings, err := tryImport(prices.Options{}, files...)
		require.NoError(t, err, name)
		slices.Reverse(files)
		for i, text := range files {
			files[i], err = utf16.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			require.NoError(t, err)
		}
		got, warnings, err := tryImport(prices.Options{}, files...)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
		assert.Equal(t, wantWarnings, warnings, name)
	}
}

func TestImportNamesTheFault(t *testing.T) {
	for want, files := range map[string][]string{
		"file1: is empty":                                   {" \n"},
		"file1: is not an export of":                        {`{"Reservations": []}`},
		"file1: [0]: is not an export of":                   {`["m5.large"]`},
		"[0][0][0][0][0][0][0]: is not an export":           {strings.Repeat("[", 9000) + strings.Repeat("]", 9000)},
		"file1: is a catalog already":                       {`{"instanceTypes": []}`},
		"file1: line 4: invalid character":                  {"[]\n{\n\"Items\": [\n}"},
		"file1: page 2: unexpected EOF":                     {`[] {"Items": [`},
		"InstanceTypes[0]: VCpuInfo.DefaultVCpus: a JSON s": {strings.Replace(awsTypes, `"DefaultVCpus": 2`, `"DefaultVCpus": "2"`, 1)},
		`"m5.large": has no CPU count or no memory`:         {strings.Replace(awsTypes, `"SizeInMiB": 8192`, `"SizeInMiB": 0`, 1)},
		`"m5.large": has a size or a count that is`:         {strings.Replace(awsTypes, `8192`, `9000000000000000000`, 1)},
		`"m5.large": NetworkInfo: lacks the limits`:         {strings.Replace(awsTypes, `"NetworkInfo"`, `"x"`, 1)},
		"use --location-type availability-zone":             {strings.ReplaceAll(awsZones, "availability-zone", "availability-zone-id")},
		`SpotPriceHistory[0]: SpotPrice: "cheap"`:           {strings.Replace(awsSpot, "0.05", "cheap", 1)},
		`"m5.large": NaN is not a price`:                    {strings.Replace(awsSpot, "0.05", "NaN", 1)},
		`MemoryGB: "lots" is not a size`:                    {strings.Replace(azureSKUs, `"16"`, `"lots"`, 1)},
		"a catalog is for one cloud, not for aws, gcp":      {awsTypes, gcpTypes},
		"choose one with --region: eu-west-1, us-east-1":    {awsTypes, awsZones, strings.ReplaceAll(awsZones, "us-east", "eu-west")},
		"no type has both a size and a price":               {awsTypes},
		"the prices are in several currencies: EUR, USD":    {awsTypes, awsProducts, "name,price\ng5.48xlarge,15 €"},
	} {
		_, _, err := tryImport(prices.Options{}, files...)
		assert.ErrorContains(t, err, want)
	}
	_, _, err := tryImport(prices.Options{Region: "us-east1"}, awsTypes, awsZones)
	assert.EqualError(t, err, `region "us-east1" is not in the files, which cover us-east-1`)
}

// FuzzImport checks that any pair of files gives an error or a catalog that can be written and read.
func FuzzImport(f *testing.F) {
	f.Add(awsTypes, awsProducts+awsSpot+awsZones)
	f.Add(azureSKUs, azurePrices)
	f.Add(gcpTypes, gcpPrices)
	f.Add(nodeList, "name;price\nm5.large;0,1")
	f.Add(plainTable, fullTable)
	f.Fuzz(func(t *testing.T, sizes, rates string) {
		catalog, _, err := tryImport(prices.Options{}, sizes, rates)
		if err != nil {
			return
		}
		var out strings.Builder
		require.NoError(t, catalog.Write(&out))
		again, err := instancetype.Read(strings.NewReader(out.String()))
		require.NoError(t, err)
		assert.Len(t, again.InstanceTypes, len(catalog.InstanceTypes))
	})
}
