// Package outcome gives metrics and traces the same few words for how a wait ended.
package outcome

import (
	"errors"

	"github.com/coco/coco/sdk"
)

// Outcome is fit for a metric's label.
type Outcome string

// The outcomes of a wait.
const (
	OK          Outcome = "ok"
	Timeout     Outcome = "timeout"
	Interrupted Outcome = "interrupted"
	Unavailable Outcome = "unavailable"
	Lost        Outcome = "lost"
	Closed      Outcome = "closed"
	Failed      Outcome = "failed"
)

// All lists the outcomes.
var All = []Outcome{OK, Timeout, Interrupted, Unavailable, Lost, Closed, Failed}

// Of names the result of a wait. A deadline that passed behind a holder is a Timeout.
func Of(err error) Outcome {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, sdk.ErrTimeout):
		return Timeout
	case errors.Is(err, sdk.ErrInterrupted):
		return Interrupted
	case errors.Is(err, sdk.ErrUnavailable):
		return Unavailable
	case errors.Is(err, sdk.ErrLost):
		return Lost
	case errors.Is(err, sdk.ErrClosed):
		return Closed
	}
	return Failed
}
