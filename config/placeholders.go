package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// maxPlaceholders bounds the work for one value, as keys may refer to each other in a circle.
const maxPlaceholders = 100

// expansion replaces the placeholders of one value.
type expansion struct {
	documents documents
	// secret says that the value is a password, of which an error may show no part.
	secret       bool
	placeholders int
}

// expand replaces each ${NAME} and ${NAME:default} in text. A backslash keeps ${ as it is.
func (all documents) expand(text string, secret bool) (string, error) {
	return (&expansion{documents: all, secret: secret}).expand(text)
}

func (x *expansion) expand(text string) (string, error) {
	var result strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if !found {
			return result.String() + text, nil
		}
		if kept, escaped := strings.CutSuffix(before, `\`); escaped {
			result.WriteString(kept + "${")
			text = rest
			continue
		}
		end := closingBrace(rest)
		if end < 0 {
			return "", errors.New(`a ${ has no }; write \${ for those very characters`)
		}
		value, err := x.resolve(rest[:end])
		if err != nil {
			return "", err
		}
		result.WriteString(before + value)
		text = rest[end+1:]
	}
}

// closingBrace finds the } that ends a placeholder, past those of any in its default, or is -1.
func closingBrace(text string) int {
	depth := 1
	for i, r := range text {
		switch r {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// resolve gives the value of NAME or NAME:default. As in Spring, a name is a variable's or else a
// key's, such as spring.application.name. An empty value counts as none, so that /${ENV}/ cannot
// become the same prefix in every environment.
func (x *expansion) resolve(placeholder string) (string, error) {
	name, fallback, hasDefault := strings.Cut(placeholder, ":")
	if x.placeholders++; x.placeholders > maxPlaceholders {
		return "", fmt.Errorf("it has more than %d placeholders, or they refer to each other in a circle", maxPlaceholders)
	}
	if strings.HasPrefix(fallback, "-") || strings.HasPrefix(fallback, "?") {
		return "", errors.New("a shell's ${NAME:-default} and ${NAME:?message} are not read: write ${NAME:default} or ${NAME}")
	}
	if value := cmp.Or(os.Getenv(name), os.Getenv(variableOf(name))); value != "" {
		return value, nil
	}
	for _, d := range slices.Backward(x.documents) {
		s, err := d.value(name)
		if err == nil && s.line == 0 {
			continue
		}
		if err := cmp.Or(err, d.undecided); err != nil {
			return "", err
		}
		if value, err := x.expand(s.text); value != "" || err != nil {
			return value, err
		}
		break
	}
	if hasDefault {
		return x.expand(fallback)
	}
	if x.secret && name != variableOf(name) {
		name = "…" // This looks less like a variable than like part of the password.
	}
	return "", fmt.Errorf(`${%s} is not set, or is empty: set it, give it a default after a colon, or write \${ for those very characters`, name)
}
