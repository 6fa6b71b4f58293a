// Package safe keeps other people's text from acting on a terminal.
package safe

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text spells out, as Go would, each character that is not visible: controls, escapes, line
// breaks, changes of direction and bytes that are not UTF-8. Applying it twice changes nothing.
func Text(s string) string {
	return replaceInvisible(s, func(char string) string {
		quoted := strconv.QuoteToASCII(char)
		return quoted[1 : len(quoted)-1]
	})
}

// IsPlain reports whether s is all printable ASCII, which is safe and takes a cell for each byte.
func IsPlain(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// JSON encodes v on one line. It escapes the invisible characters that JSON allows, so the
// text decodes unchanged and is still safe to print.
func JSON[T any](v T) (string, error) {
	encoded, err := json.Marshal(v)
	return replaceInvisible(string(encoded), func(char string) string {
		var escaped []byte
		for _, unit := range utf16.Encode([]rune(char)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
		return string(escaped)
	}), err
}

func replaceInvisible(s string, escape func(char string) string) string {
	if IsPlain(s) {
		return s
	}
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !strconv.IsGraphic(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(s[copied:i])
			out.WriteString(escape(s[i : i+size]))
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}
