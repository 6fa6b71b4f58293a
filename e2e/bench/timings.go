package main

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// timings gathers how long calls took, and the first of their errors. It is safe for concurrent use.
type timings struct {
	mu   sync.Mutex
	took []time.Duration
	err  error
}

func (t *timings) add(took time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.took, t.err = append(t.took, took), cmp.Or(t.err, err)
}

// percentile is in milliseconds. At least one call must have been added.
func (t *timings) percentile(percent int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.Sort(t.took)
	return figure(milliseconds(t.took[min(len(t.took)*percent/100, len(t.took)-1)]))
}

// atRate starts a call at once and then at each interval while more says so, whether or not earlier
// calls have returned. A stall so counts against every call that it would have met.
func atRate(interval time.Duration, more func(started int) bool, call func(i int) (time.Duration, error)) *timings {
	t, began := &timings{}, time.Now()
	var calls sync.WaitGroup
	for i := 0; i == 0 || more(i); i++ {
		calls.Go(func() { t.add(call(i)) })
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * interval)))
	}
	calls.Wait()
	return t
}
