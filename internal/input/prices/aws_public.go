package prices

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/model/ec2"
)

// This file reads what AWS publishes for anyone: the data of its pricing pages, and the Price List's offer files.

// awsPage is what the page of on-demand prices loads for one region and system.
type awsPage struct {
	Manifest struct{ CurrencyCode string }
	Regions  map[string]map[string]struct {
		Price, VCPU, Memory string
		Type                string `json:"Instance Type"`
		System              string `json:"Operating System"`
	}
}

// awsRegions is by the end of a region's display name, which is all that such a page gives.
var awsRegions = map[string]string{
	"N. Virginia": "us-east-1", "Ohio": "us-east-2", "N. California": "us-west-1", "Oregon": "us-west-2",
	"US-East": "us-gov-east-1", "US-West": "us-gov-west-1", "Calgary": "ca-west-1", "Sao Paulo": "sa-east-1",
	"Canada (Central": "ca-central-1", "Mexico (Central": "mx-central-1", "Cape Town": "af-south-1",
	"Ireland": "eu-west-1", "London": "eu-west-2", "Paris": "eu-west-3", "Frankfurt": "eu-central-1", "Zurich": "eu-central-2",
	"Stockholm": "eu-north-1", "Milan": "eu-south-1", "Spain": "eu-south-2",
	"Tel Aviv": "il-central-1", "Bahrain": "me-south-1", "UAE": "me-central-1",
	"Hong Kong": "ap-east-1", "Taipei": "ap-east-2", "Mumbai": "ap-south-1", "Hyderabad": "ap-south-2",
	"Tokyo": "ap-northeast-1", "Seoul": "ap-northeast-2", "Osaka": "ap-northeast-3",
	"Singapore": "ap-southeast-1", "Sydney": "ap-southeast-2", "Jakarta": "ap-southeast-3", "Melbourne": "ap-southeast-4",
	"Malaysia": "ap-southeast-5", "New Zealand": "ap-southeast-6", "Thailand": "ap-southeast-7",
}

func (im *Importer) addAWSPage(page *awsPage) error {
	for _, display := range slices.Sorted(maps.Keys(page.Regions)) {
		region, known := lo.FindKeyBy(lo.Invert(awsRegions), func(_, end string) bool { return strings.HasSuffix(display, end+")") })
		if !known && (im.options.Region == "" || len(page.Regions) > 1) {
			return fmt.Errorf("regions: the code of %.100q is not known; give it with --region", display)
		}
		for _, key := range slices.Sorted(maps.Keys(page.Regions[display])) {
			row := page.Regions[display][key]
			if row.System != "Linux" {
				continue
			}
			amount, err := strconv.ParseFloat(row.Price, 64)
			if err != nil {
				return fmt.Errorf("%.100q: price: %.100q is not a number", key, row.Price)
			}
			im.sketchAWSSize(row.Type, row.VCPU, row.Memory)
			at := place{region: cmp.Or(region, im.options.Region)}
			if err := im.addListPrice(row.Type, price{place: at, capacityType: instancetype.OnDemand, amount: amount, currency: page.Manifest.CurrencyCode}); err != nil {
				return err
			}
		}
	}
	return nil
}

// sketchAWSSize keeps the size that a price list gives a type, which serves for one that is newer than the built-in catalog.
func (im *Importer) sketchAWSSize(name, cpus, memory string) {
	count, err := strconv.ParseInt(cpus, 10, 20)
	gib, memoryErr := strconv.ParseFloat(strings.TrimSuffix(strings.ReplaceAll(memory, ",", ""), " GiB"), 64)
	if cmp.Or(err, memoryErr) == nil && count > 0 && gib > 0 && gib < 1<<20 {
		im.sketches[name] = &tableSize{millicores: count * 1000, memoryMiB: int64(gib * 1024)}
	}
}

// awsSpotFeed is what the page of spot prices loads. It has one price for each region.
type awsSpotFeed struct {
	Config struct {
		Regions []struct {
			Region        string
			InstanceTypes []struct{ Sizes []awsSpotSize }
		}
	}
}

type awsSpotSize struct {
	Size         string
	ValueColumns []struct {
		Name   string
		Prices map[string]string
	}
}

func (im *Importer) addAWSSpotFeed(feed *awsSpotFeed) error {
	for _, region := range feed.Config.Regions {
		for _, family := range region.InstanceTypes {
			for _, size := range family.Sizes {
				if err := im.addAWSSpotSize(region.Region, size); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (im *Importer) addAWSSpotSize(region string, size awsSpotSize) error {
	for _, column := range size.ValueColumns {
		text, priced := column.Prices["USD"]
		if column.Name != "linux" || !priced || strings.HasPrefix(text, "N/A") {
			continue
		}
		amount, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("%.100q in %.100q: %.100q is not a number", size.Size, region, text)
		}
		return im.addListPrice(size.Size, price{place: place{region: region}, capacityType: instancetype.Spot, amount: amount, currency: "USD"})
	}
	return nil
}

// maxOfferBytes is many times the largest region's offer file.
const maxOfferBytes = 16 << 30

// readAWSOffer streams an offer file, of hundreds of megabytes, and keeps only its plain Linux products.
func (im *Importer) readAWSOffer(r io.Reader) error {
	im.providers[AWS] = true
	decoder := json.NewDecoder(decode.Stream(io.LimitReader(r, maxOfferBytes)))
	products := map[string]map[string]string{}
	skip := func(string) error { return decoder.Decode(new(json.RawMessage)) }
	readProduct := func(sku string) error {
		var product struct{ Attributes map[string]string }
		err := decoder.Decode(&product)
		if isPlainLinux(product.Attributes) {
			products[sku] = product.Attributes
		}
		return cmp.Or(err, checkTypeCount(len(products)))
	}
	readTerm := func(sku string) error {
		var p awsProduct
		if p.Product.Attributes = products[sku]; p.Product.Attributes == nil {
			return skip(sku)
		}
		if err := decoder.Decode(&p.Terms.OnDemand); err != nil {
			return err
		}
		return im.addAWSProduct(&p)
	}
	return eachMember(decoder, func(key string) error {
		switch {
		case key == "products":
			return eachMember(decoder, readProduct)
		case key == "terms" && len(products) == 0:
			return errors.New("no Linux instance comes before them; the file must be that of AmazonEC2, as AWS serves it")
		case key == "terms":
			return eachMember(decoder, func(kind string) error { return eachMember(decoder, lo.Ternary(kind == "OnDemand", readTerm, skip)) })
		}
		return skip(key)
	})
}

// eachMember reads an object, and leaves it to read to take each value from the decoder.
func eachMember(decoder *json.Decoder, read func(key string) error) error {
	token, err := decoder.Token()
	if err == nil && token != json.Delim('{') {
		return errors.New("is not an object")
	}
	for err == nil && decoder.More() {
		if token, err = decoder.Token(); err == nil {
			key, _ := token.(string)
			err = within(fmt.Sprintf("[%.100q]", key), read(key))
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return lo.Ternary(errors.Is(err, io.EOF), io.ErrUnexpectedEOF, err)
}

// sizeAWSTypes gives each priced type that no file sizes the size that is built in. A table of nothing but EC2's names and prices is AWS's.
func (j *join) sizeAWSTypes() {
	isDescribed := len(j.sizes)+len(j.nodes) > 0 || lo.SomeBy(lo.Values(j.rows), (*tableSize).sized)
	for name := range j.prices {
		facts, known := ec2.Lookup(name)
		isAWS := j.providers[AWS] || j.options.Provider == AWS || len(j.providers) == 0 && j.options.Provider == "" && !isDescribed
		switch row := cmp.Or(j.rows[name], &tableSize{}); {
		case !isAWS || j.hasTypeList || j.nodes[name] != nil || row.sized():
		case known:
			j.providers[AWS], j.sizes[name] = true, awsSize(facts)
		case j.sketches[name] != nil:
			row.millicores, row.memoryMiB, j.rows[name] = j.sketches[name].millicores, j.sketches[name].memoryMiB, row
		}
	}
}
