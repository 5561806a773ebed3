package simulate

import (
	"errors"
	"io"

	"github.com/nodepack/nodepack/internal/input/decode"
)

const largestFile = 128 << 20

// ReadDay reads a day file of up to 128 MiB, in JSON or YAML. [New] checks its values.
func ReadDay(r io.Reader) (*Day, error) {
	text, err := decode.Text(r, largestFile)
	if err != nil {
		return nil, err
	}
	day, err := decode.Strict[Day](text)
	if err != nil {
		return nil, err
	}
	if day.Until == 0 {
		return nil, errors.New("until: is missing: it is the day's length in seconds")
	}
	return &day, nil
}
