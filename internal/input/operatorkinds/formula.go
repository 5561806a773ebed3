package operatorkinds

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"slices"
	"strconv"
)

// A formula computes a value from an object. Formulas have Go's syntax for expressions, and no way to loop.
type formula func(*scope) Value

// A scope holds the names that a formula can read. The first fault is kept in the run that all scopes of an object share.
type scope struct {
	*run
	name   string
	value  Value
	parent *scope
}

type run struct {
	Surroundings
	spelling spelling
	err      error
	spent    int
}

func (s *scope) with(name string, value Value) *scope { return &scope{s.run, name, value, s} }

func (s *scope) lookup(name string) Value {
	for s.name != name {
		s = s.parent
	}
	return s.value
}

// checked returns a value or, after a fault, which it blames on the source text, nothing.
func (s *scope) checked(source string, value Value, err error) Value {
	if number, ok := value.(float64); ok && err == nil && (math.IsInf(number, 0) || math.IsNaN(number)) {
		err = errors.New("has no finite value")
	}
	if text, ok := value.(string); ok && !s.spend(len(text)) {
		return nil
	}
	if err == nil {
		return value
	}
	if s.err == nil {
		s.err = fmt.Errorf("%s: %w", source, err)
	}
	return nil
}

func constant(value Value) formula { return func(*scope) Value { return value } }

// A formulaCompiler turns one expression into a formula, and keeps the first fault.
type formulaCompiler struct {
	source string
	names  []string
	err    error
}

func compileFormula(source string, names []string) (formula, error) {
	expr, err := parser.ParseExprFrom(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", source, err)
	}
	c := formulaCompiler{source: source, names: names}
	f := c.compile(expr)
	return f, c.err
}

func (c *formulaCompiler) text(node ast.Node) string { return c.source[node.Pos()-1 : node.End()-1] }

func (c *formulaCompiler) refuse(node ast.Node, why string) formula {
	if c.err == nil {
		c.err = fmt.Errorf("%q: %s %s", c.source, c.text(node), why)
	}
	return nil
}

func (c *formulaCompiler) compile(expr ast.Expr) formula {
	switch e := expr.(type) {
	case *ast.ParenExpr:
		return c.compile(e.X)
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return constant(text)
		}
		if number, err := strconv.ParseFloat(e.Value, 64); err == nil {
			return constant(number)
		}
	case *ast.Ident:
		if value, found := keywords[e.Name]; found {
			return constant(value)
		}
		if !slices.Contains(c.names, e.Name) {
			return c.refuse(e, "is not a name here")
		}
		return func(s *scope) Value { return s.lookup(e.Name) }
	case *ast.SelectorExpr:
		whole, source := c.compile(e.X), c.text(e.X)
		return member(source, func(s *scope) Value {
			value := whole(s)
			s.spelling.note(source, value, e.Sel.Name)
			return value
		}, constant(e.Sel.Name))
	case *ast.IndexExpr:
		return member(c.text(e.X), c.compile(e.X), c.compile(e.Index))
	case *ast.UnaryExpr:
		if operand := c.compile(e.X); e.Op == token.NOT {
			return func(s *scope) Value { return !holds(operand(s)) }
		}
	case *ast.BinaryExpr:
		return c.binary(e)
	case *ast.CallExpr:
		return c.call(e)
	}
	return c.refuse(expr, "is not understood")
}

var keywords = map[string]Value{"true": true, "false": false, "null": nil}

func member(source string, whole, key formula) formula {
	return func(s *scope) Value {
		value, err := memberOf(whole(s), textOf(key(s)))
		return s.checked(source, value, err)
	}
}

func (c *formulaCompiler) binary(e *ast.BinaryExpr) formula {
	left, right, source := c.compile(e.X), c.compile(e.Y), c.text(e)
	switch e.Op {
	case token.LOR:
		return func(s *scope) Value {
			if value := left(s); holds(value) {
				return value
			}
			return right(s)
		}
	case token.LAND:
		return func(s *scope) Value {
			if holds(left(s)) {
				return right(s)
			}
			return nil
		}
	case token.EQL, token.NEQ:
		return func(s *scope) Value { return same(left(s), right(s)) == (e.Op == token.EQL) }
	case token.ADD, token.SUB, token.MUL, token.QUO:
		return func(s *scope) Value {
			value, err := calculate(e.Op, left(s), right(s))
			return s.checked(source, value, err)
		}
	default:
		return c.refuse(e, "has an operator other than || && == != + - * /")
	}
}

func (c *formulaCompiler) call(e *ast.CallExpr) formula {
	f, known := functions[c.text(e.Fun)]
	if !known {
		return c.refuse(e.Fun, "is not a function")
	}
	if len(e.Args) != f.arguments {
		return c.refuse(e.Fun, fmt.Sprintf("takes %d argument(s)", f.arguments))
	}
	arguments := make([]formula, len(e.Args))
	for i, argument := range e.Args {
		arguments[i] = c.compile(argument)
	}
	source := c.source[e.Lparen : e.Rparen-1]
	return func(s *scope) Value {
		values := make([]Value, len(arguments))
		for i, argument := range arguments {
			values[i] = argument(s)
		}
		value, err := f.apply(s.run, values)
		return s.checked(source, value, err)
	}
}
