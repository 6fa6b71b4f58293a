package sdk

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	minLease = 10 * time.Millisecond
	// maxDuration keeps sums of times from overflowing, here and in the stores.
	maxDuration    = 100 * 365 * 24 * time.Hour
	maxCount       = math.MaxInt32
	maxLabelLength = 256
	maxTextLength  = 4096
)

func checkDuration(d, least time.Duration) error {
	if d < least || d > maxDuration {
		return fmt.Errorf("%v is not between %v and 100 years", d, least)
	}
	return nil
}

func checkWait(d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("%v is negative", d)
	}
	return nil
}

func checkCount(n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("%d is not between 1 and %d", n, most)
	}
	return nil
}

func checkText(text string, most int) error {
	if len(text) > most*utf8.UTFMax || utf8.RuneCountInString(text) > most {
		return fmt.Errorf("it is longer than %d characters", most)
	}
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8")
	}
	return nil
}

func checkName(name string, most int) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("it is empty or blank")
	}
	return checkText(name, most)
}

// checkPresent also catches a nil pointer or function inside an interface.
func checkPresent[T any](value T) error {
	if v := reflect.ValueOf(value); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return errors.New("it is nil")
	}
	return nil
}

// argument turns what a check found into the caller's error.
func argument(name string, problem error) error {
	if problem == nil {
		return nil
	}
	return invalid(fmt.Sprintf("%s: %v", name, problem))
}

// checkKey checks a name, or something that is stored like one.
func (c *Client) checkKey(what, key string) error {
	if problem := checkName(key, c.settings.maxKeyLength); problem != nil {
		return fmt.Errorf("%w: %s: %w", ErrInvalidKey, what, problem)
	}
	return nil
}

// shorten cuts text to at most n characters and makes it valid UTF-8.
func shorten(text string, n int) string {
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", n, text), "\uFFFD")
}

// printable quotes text from another process if it could disturb a log or a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
