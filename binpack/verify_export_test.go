package binpack

// The property tests run the verifier's exhaustive search on what Verify would see.
var (
	VerifyInput = verifyInput
	VerifyPlan  = (*Plan).model
)
