// Package model holds the one set of request and plan types that the internal packages share. It is data and no logic,
// so the verifier can use it too. Package binpack documents the fields, and converts to and from them.
package model
