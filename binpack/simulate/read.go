package simulate

import (
	"encoding/json"
	"errors"
	"io"
)

// ReadDay reads a day file, in JSON or YAML. [New] checks its values.
func ReadDay(r io.Reader) (*Day, error) {
	day := &Day{}
	if err := json.NewDecoder(r).Decode(day); err != nil {
		return nil, err
	}
	if day.Until == 0 {
		return nil, errors.New("until: is missing: it is the day's length in seconds")
	}
	return day, nil
}
