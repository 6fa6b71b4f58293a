package memstore

import (
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Option configures [New].
type Option func(*settings) error

type settings struct {
	maxEntries      int
	cleanupInterval time.Duration
	logger          *slog.Logger
}

func (s *settings) apply(opts []Option) error {
	var problems []error
	for _, opt := range opts {
		if opt == nil {
			problems = append(problems, errors.New("an option is nil"))
		} else {
			problems = append(problems, opt(s))
		}
	}
	return errors.Join(problems...)
}

// WithMaxEntries limits the names in use at once: resources that are held, latches, and runs
// that Once remembers. The default is 100,000. A full store refuses new names, and never drops
// a live one.
func WithMaxEntries(n int) Option {
	return func(s *settings) error {
		if n < 1 {
			return fmt.Errorf("WithMaxEntries(%d): must be at least 1", n)
		}
		s.maxEntries = n
		return nil
	}
}

// WithCleanupInterval sets how often a store that is in use frees the memory of expired latches
// and runs. The default is a minute. With 0 it frees them only when they are looked up or the
// store is full. Either way they expire on time.
func WithCleanupInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d < 0 {
			return fmt.Errorf("WithCleanupInterval(%v): must not be negative", d)
		}
		s.cleanupInterval = d
		return nil
	}
}

// WithLogger says where [New] logs its one line. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) error {
		if logger == nil {
			return errors.New("WithLogger(nil): must be a logger")
		}
		s.logger = logger
		return nil
	}
}
