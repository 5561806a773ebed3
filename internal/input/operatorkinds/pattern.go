package operatorkinds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// compilePattern compiles a piece of the table: a value in which each string that starts with "=" is a formula.
// Whatever comes out as missing is left out of its mapping or list.
func compilePattern(pattern Value, names []string) (formula, error) {
	switch pattern := pattern.(type) {
	case string:
		if source, found := strings.CutPrefix(pattern, "="); found {
			f, err := compileFormula(source, names)
			return counted(f), err
		}
	case []Value:
		return compileList(pattern, names)
	case mapping:
		return compileMapping(pattern, names)
	}
	return counted(constant(pattern)), nil
}

// compileList splices in an element that comes out as a list.
func compileList(pattern []Value, names []string) (formula, error) {
	elements := make([]formula, len(pattern))
	for i := range pattern {
		var err error
		if elements[i], err = compilePattern(pattern[i], names); err != nil {
			return nil, err
		}
	}
	return func(s *scope) Value {
		list := []Value{}
		for _, element := range elements {
			list = append(list, asList(element(s))...)
		}
		return list
	}, nil
}

func asList(v Value) []Value {
	if list, isList := v.([]Value); isList || v == nil {
		return list
	}
	return []Value{v}
}

// compileMapping applies "each", "let" and "if", in that order, to the rest of a mapping.
func compileMapping(pattern mapping, names []string) (formula, error) {
	for _, control := range []string{"each", "let", "if"} {
		argument, found := pattern[control]
		if !found {
			continue
		}
		head, err := compilePattern(argument, names)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", control, err)
		}
		var declared []string
		if control == "each" {
			declared = []string{"key", "item"}
		} else if definitions, _ := argument.(mapping); control == "let" {
			declared = slices.Collect(maps.Keys(definitions))
		}
		rest := maps.Clone(pattern)
		delete(rest, control)
		body, err := compileMapping(rest, slices.Concat(names, declared))
		switch control {
		case "each":
			return forEach(head, strings.TrimPrefix(textOf(argument), "="), body), err
		case "let":
			return let(head, declared, body), err
		default:
			return when(head, body), err
		}
	}
	return compileFields(pattern, names)
}

func forEach(over formula, source string, body formula) formula {
	return func(s *scope) Value {
		var list []Value
		add := func(key string, item Value) {
			if s.spend(valueBytes) {
				list = append(list, asList(body(s.with("key", key).with("item", item)))...)
			}
		}
		switch items := over(s).(type) {
		case nil:
		case mapping:
			for _, key := range slices.Sorted(maps.Keys(items)) {
				add(key, items[key])
			}
		case []Value:
			for i, item := range items {
				add(fmt.Sprint(i), item)
			}
		default:
			return s.checked(source, nil, errors.New("must be a list or a mapping"))
		}
		return list
	}
}

func let(definitions formula, names []string, body formula) formula {
	return func(s *scope) Value {
		values, _ := definitions(s).(mapping)
		for _, name := range names {
			s = s.with(name, values[name])
		}
		return body(s)
	}
}

func when(condition, body formula) formula {
	return func(s *scope) Value {
		if !holds(condition(s)) {
			return nil
		}
		return body(s)
	}
}

// compileFields lets a key be a formula too.
func compileFields(pattern mapping, names []string) (formula, error) {
	type field struct{ key, value formula }
	var fields []field
	for _, name := range slices.Sorted(maps.Keys(pattern)) {
		key, keyErr := compilePattern(name, names)
		value, valueErr := compilePattern(pattern[name], names)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		fields = append(fields, field{key, value})
	}
	return func(s *scope) Value {
		m := mapping{}
		s.spend(mappingBytes)
		for _, f := range fields {
			if key, value := f.key(s), f.value(s); key != nil && value != nil {
				m[textOf(key)] = value
			}
		}
		return m
	}, nil
}
