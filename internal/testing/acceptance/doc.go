// Package acceptance tries nodepack as a new user would: it installs it outside the checkout, and follows the README.
package acceptance
