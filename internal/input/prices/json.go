package prices

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/nodepack/nodepack/internal/input/decode"
)

// maxDepth allows for pages in an array, lists in a page, and a product in a string.
const maxDepth = 6

var errUnknownJSON = errors.New("is not an export of AWS, GCP or Azure sizes or prices, nor a Node; make it with the manual's command and no --query")

// readJSON reads one reply, or several pages one after another.
func (im *Importer) readJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	for page := 1; ; page++ {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			// Offsets within a stream are not exact, so the page is scanned again by itself.
			start := decoder.InputOffset()
			errors.As(json.Unmarshal(data[start:], new(struct{})), &syntax)
			syntax.Offset += start
			return decode.Describe(syntax, data)
		}
		if err == nil {
			err = im.readValue(raw, 0)
		}
		if err != nil && page > 1 {
			return fmt.Errorf("page %d: %w", page, err)
		}
		if err != nil {
			return err
		}
	}
}

// readValue finds records by their fields, so it does not matter how a tool has wrapped them.
func (im *Importer) readValue(raw json.RawMessage, depth int) error {
	switch {
	case depth > maxDepth:
		return errUnknownJSON
	case raw[0] == '[':
		return im.readArray(raw, depth)
	case raw[0] == '{':
		return im.readObject(raw, depth)
	case raw[0] == '"':
		// get-products prints each product as a string of JSON.
		var text string
		if json.Unmarshal(raw, &text) != nil || json.Unmarshal([]byte(text), &raw) != nil {
			return errUnknownJSON
		}
		return im.readValue(raw, depth+1)
	case string(raw) == "null":
		return nil
	default:
		return errUnknownJSON
	}
}

func (im *Importer) readArray(raw json.RawMessage, depth int) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	_, err := decoder.Token()
	for i := 0; err == nil && decoder.More(); i++ {
		var element json.RawMessage
		if err = decoder.Decode(&element); err == nil {
			err = within(fmt.Sprintf("[%d]", i), im.readValue(element, depth+1))
		}
	}
	return err
}

type fields map[string]json.RawMessage

func (f fields) has(key string) bool {
	return f[key] != nil && string(f[key]) != "null" && string(f[key]) != `""`
}

func (im *Importer) readObject(raw json.RawMessage, depth int) error {
	var f fields
	if err := json.Unmarshal(raw, &f); err != nil {
		return err
	}
	switch {
	case f.has("apiVersion") && f.has("kind"):
		return im.readNodes(raw)
	case f.has("VCpuInfo"):
		return readRecord(im, AWS, raw, im.addAWSType)
	case f.has("LocationType"):
		return readRecord(im, AWS, raw, im.addAWSOffering)
	case f.has("SpotPrice"):
		return readRecord(im, AWS, raw, im.addAWSSpotPrice)
	case f.has("product"):
		return readRecord(im, AWS, raw, im.addAWSProduct)
	case f.has("manifest") && f.has("regions"):
		return readRecord(im, AWS, raw, im.addAWSPage)
	case f.has("vers") && f.has("config"):
		return readRecord(im, AWS, raw, im.addAWSSpotFeed)
	case f.has("prices"):
		return readRecord(im, GCP, raw, im.addGCPPrices)
	case f.has("guestCpus"):
		return readRecord(im, GCP, raw, im.addGCPType)
	case f.has("resourceType"):
		return readRecord(im, Azure, raw, im.addAzureSKU)
	case f.has("retailPrice"):
		return readRecord(im, Azure, raw, im.addAzurePrice)
	case f.has("instanceTypes"):
		return errors.New("is a catalog already; pass it to --catalog")
	default:
		return im.readPage(f, depth)
	}
}

func readRecord[R any](im *Importer, provider Provider, raw json.RawMessage, add func(*R) error) error {
	im.providers[provider] = true
	var record R
	if err := json.Unmarshal(raw, &record); err != nil {
		return decode.Describe(err, nil)
	}
	return add(&record)
}

func (im *Importer) readPage(f fields, depth int) error {
	for _, list := range []string{"InstanceTypes", "InstanceTypeOfferings", "SpotPriceHistory", "PriceList", "items", "value", "Items"} {
		if f[list] == nil {
			continue
		}
		more := f.has("NextToken") || f.has("nextPageToken") || f.has("nextLink") || f.has("NextPageLink")
		im.lastPage[list] = im.lastPage[list] || !more
		if f[list][0] == '{' {
			return within(list, im.readGCPScopes(f[list], depth))
		}
		return within(list, im.readValue(f[list], depth+1))
	}
	if string(f["kind"]) == `"compute#machineTypeList"` {
		im.lastPage["items"] = im.lastPage["items"] || !f.has("nextPageToken") // GCP leaves an empty list out.
		return nil
	}
	return errUnknownJSON
}

// readGCPScopes reads an aggregated list, which has an entry for each zone, with types or without.
func (im *Importer) readGCPScopes(raw json.RawMessage, depth int) error {
	var scopes map[string]fields
	if json.Unmarshal(raw, &scopes) != nil {
		return errUnknownJSON
	}
	for _, scope := range slices.Sorted(maps.Keys(scopes)) {
		if types := scopes[scope]["machineTypes"]; types != nil {
			if err := im.readValue(types, depth+1); err != nil {
				return within(fmt.Sprintf("[%.100q].machineTypes", scope), err)
			}
		}
	}
	return nil
}

// A pathError is a fault and the way to it, such as "Items[3]".
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return e.path + ": " + e.err.Error() }

func within(step string, err error) error {
	if err == nil {
		return nil
	}
	inner, ok := errors.AsType[*pathError](err)
	switch {
	case !ok:
		return &pathError{step, err}
	case inner.path[0] == '[':
		return &pathError{step + inner.path, inner.err}
	default:
		return &pathError{step + "." + inner.path, inner.err}
	}
}
