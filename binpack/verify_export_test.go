package binpack

import (
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/verify"
)

// The property tests run the verifier's exhaustive search on what Verify would see.
var VerifyPlan = (*Plan).model

func VerifyInput(catalog *instancetype.Catalog, req Request, options []Option) verify.Input {
	return verifyInput(catalog, req.toPlace(), options)
}
