package testenv

import (
	"errors"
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

// Await returns once holds does, or with an error after [Patience].
func Await(what string, holds func() bool) error {
	for end := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			return errors.New("still waiting for " + what)
		}
	}
	return nil
}
