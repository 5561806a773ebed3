package prices_test

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/input/prices"
)

func TestAWSsPublicFilesNeedNoOthers(t *testing.T) {
	page, feed := sample(t, "catalogs/aws-pricing-page.json"), sample(t, "catalogs/aws-spot-feed.json")
	types, warnings := imported(t, prices.Options{Zones: []string{"us-east-1a"}}, page, feed)
	assert.Len(t, types, 27)
	assert.Empty(t, warnings)
	assert.Equal(t, []string{"us-east-1a on-demand 0.096", "us-east-1a spot 0.037"}, offerings(types["m6i.large"]))
	assert.Equal(t, "29", types["m6i.large"].Capacity.Pods().String())

	types, warnings = imported(t, prices.Options{Region: "eu-west-1"}, page, feed)
	assert.Equal(t, []string{"spot 0.0563"}, offerings(types["m6i.large"]))
	assert.Contains(t, warnings, "no on-demand prices for this region")
}

func TestGCPsPublicFilesNeedNoOthers(t *testing.T) {
	types, _ := imported(t, prices.Options{Region: "europe-west4"}, sample(t, "catalogs/gcp-prices.json"), sample(t, "catalogs/gcp-machine-type-zones.csv"))
	assert.Equal(t, lo.FlatMap([]string{"a", "b", "c"}, func(zone string, _ int) []string {
		return []string{"europe-west4-" + zone + " on-demand 0.213832", "europe-west4-" + zone + " spot 0.077736"}
	}), offerings(types["n2-standard-4"]))
	assert.Contains(t, resources(types["g2-standard-8"]), "nvidia.com/gpu=1")
}

func TestATableOfAWSsNamesTakesTheBuiltInSizes(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, "name,price\nm6i.large,0.107\nunheard.of,1\n")
	assert.Equal(t, "29", types["m6i.large"].Capacity.Pods().String())
	assert.Contains(t, warnings, "no file gives their size: unheard.of")
}

// offerFile has a plain product of each name, and so much else as the reader must pass over.
func offerFile(padding io.Reader, names ...string) io.Reader {
	var products, terms []string
	for _, name := range names {
		for _, system := range []string{"Linux", "Windows"} {
			products = append(products, fmt.Sprintf(`"%s%s": {"attributes": {"instanceType": %[1]q, "operatingSystem": %[2]q,
				"regionCode": "eu-west-1", "vcpu": "2", "memory": "8 GiB"}}`, name, system))
			terms = append(terms, fmt.Sprintf(`"%s%s": {"t": {"priceDimensions": {"d": {"unit": "Hrs", "pricePerUnit": {"USD": "%d"}}}}}`, name, system, len(system)))
		}
	}
	return io.MultiReader(strings.NewReader(`{"formatVersion": "v1.0", "offerCode": "AmazonEC2", "products": {`+strings.Join(products, ",")+
		`}, "terms": {"OnDemand": {`+strings.Join(terms, ",")+`}, "Reserved": {`), padding, strings.NewReader(`"last": {}}}}`))
}

// A gauge repeats a term, and notes the most memory that is in use meanwhile.
type gauge struct {
	left int
	rest []byte
	most uint64
}

func (g *gauge) Read(into []byte) (int, error) {
	if len(g.rest) == 0 {
		if g.left--; g.left < 0 {
			return 0, io.EOF
		}
		g.rest = fmt.Appendf(nil, `"sku": {"text": "%s"},`, bytes.Repeat([]byte("x"), 1<<20))
		if g.left%16 == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			g.most = max(g.most, stats.HeapAlloc)
		}
	}
	n := copy(into, g.rest)
	g.rest = g.rest[n:]
	return n, nil
}

func TestAnOfferFileIsStreamed(t *testing.T) {
	padding, importer := &gauge{left: 64}, prices.NewImporter(prices.Options{})
	require.NoError(t, importer.Read("offer", offerFile(padding, "m6i.large", "m99.large")))
	assert.Less(t, padding.most, uint64(32<<20))
	catalog, _, err := importer.Catalog()
	require.NoError(t, err)
	require.Len(t, catalog.InstanceTypes, 2, "the file sizes a type that is not built in")
	assert.Equal(t, []string{"on-demand 5"}, offerings(&catalog.InstanceTypes[1]))
	assert.Contains(t, catalog.Source, "eu-west-1")

	whole := string(lo.Must(io.ReadAll(offerFile(strings.NewReader(""), "m6i.large"))))
	_, _, err = tryImport(prices.Options{}, whole[:len(whole)-20])
	assert.ErrorContains(t, err, "unexpected EOF")
	_, _, err = tryImport(prices.Options{}, "\x1f\x8b\x08")
	assert.ErrorContains(t, err, "is compressed")
}
