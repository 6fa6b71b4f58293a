package sdk

import "time"

// leaseTerms are what claims must agree on to share a lease.
type leaseTerms struct{ length, interval time.Duration }

func (t leaseTerms) margin() time.Duration { return t.length / 5 }

// trusted is how long a holder may rely on a renewal, from when it was sent.
func (t leaseTerms) trusted() time.Duration { return t.length - t.margin() }

// sharedTerms returns the terms of the lease on which claims with these settings go. A length or
// an interval that is not the client's own is rounded to two digits, so that a program which
// computes them gets few leases. The length goes up and the interval down, as those ways are safe.
func (c *Client) sharedTerms(set *settings) leaseTerms {
	own, shared := c.settings, settings{lease: set.lease, watchdogInterval: set.watchdogInterval}
	if shared.lease != own.lease {
		step := secondDigit(set.lease)
		shared.lease = max(set.lease, min((set.lease+step-1).Truncate(step), c.maxLease))
	}
	if shared.watchdogInterval != own.watchdogInterval {
		shared.watchdogInterval = set.watchdogInterval.Truncate(secondDigit(set.watchdogInterval))
	}
	return shared.terms()
}

// secondDigit is the worth of d's second decimal digit: a second for 45 s, and ten for 125 s.
func secondDigit(d time.Duration) time.Duration {
	step := time.Duration(1)
	for ; d >= 100; d /= 10 {
		step *= 10
	}
	return step
}
