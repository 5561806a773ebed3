// Package deploy holds the controller's manifests, so that the sandbox and its test use the very files that users apply.
// They are rendered from the Helm chart in the folder chart, by its test.
package deploy

import _ "embed"

var (
	// Shadow installs the controller with the rights to read.
	//go:embed shadow.yaml
	Shadow []byte
	// Active adds the rights that --active needs.
	//go:embed active.yaml
	Active []byte
	// Steer adds the rights that --steer needs.
	//go:embed steer.yaml
	Steer []byte
	// OptIn is the JSON patch that hands a NodePool to nodepack.
	//go:embed opt-in.json
	OptIn []byte
	// OptOut is the JSON patch that hands it back.
	//go:embed opt-out.json
	OptOut []byte
)
