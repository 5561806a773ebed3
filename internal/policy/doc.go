// Package policy holds the rules of thumb that make a whole day cheap: what a move costs, which nodes are
// worth keeping, and which groups of nodes look worth removing.
//
// It goes by sizes and prices alone. It only ranks and proposes, so a wrong guess here costs money and never validity.
package policy
