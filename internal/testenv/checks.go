package testenv

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// Patience bounds each wait for something that must happen, on however busy a machine.
const Patience = 2 * time.Minute

// Check ends the test if there is an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Fails checks an error's kind, and that its message has these words.
func Fails(tb testing.TB, err, kind error, words ...string) {
	tb.Helper()
	if !errors.Is(err, kind) {
		tb.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Errorf("the error does not say %q: %v", word, err)
		}
	}
}

// Eventually ends the test if [Await] fails.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	Check(tb, Await(what, holds))
}

// Await returns once holds does, or with an error after [Patience].
func Await(what string, holds func() bool) error {
	for end := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			return errors.New("still waiting for " + what)
		}
	}
	return nil
}
