// Package leasing keeps one lease: a [Watchdog] renews it and knows until when it may be trusted, and
// an [Audit] compares the claims on it with those that the client knows of.
package leasing

import "time"

// Terms are what claims must agree on to share a lease.
type Terms struct {
	// Length is how long the store keeps the lease after a renewal, and Interval how often it is renewed.
	Length, Interval time.Duration
}

// Margin is the time by which a holder that is cut off is told before anyone else can be granted.
func (t Terms) Margin() time.Duration { return t.Length / 5 }

// Trusted is how long a holder may rely on a renewal, from when it was sent.
func (t Terms) Trusted() time.Duration { return t.Length - t.Margin() }

// RoundUp rounds d up to two decimal digits.
func RoundUp(d time.Duration) time.Duration { return (d + secondDigit(d) - 1).Truncate(secondDigit(d)) }

// RoundDown rounds d down to two decimal digits.
func RoundDown(d time.Duration) time.Duration { return d.Truncate(secondDigit(d)) }

// secondDigit is the worth of d's second decimal digit: a second for 45 s, and ten for 125 s.
func secondDigit(d time.Duration) time.Duration {
	step := time.Duration(1)
	for ; d >= 100; d /= 10 {
		step *= 10
	}
	return step
}
