package history

import "slices"

// checkOverlaps takes the holds of one resource.
func checkOverlaps(holds History, x excuses) (found []Violation) {
	var present History
	for _, next := range holds {
		present = present.where(func(e Event) bool { return x.atWork(e, next.Start) })
		present = append(present, next)
		believers := present.where(func(e Event) bool { return e.Believed >= next.Start })
		if overfull(believers) {
			found = append(found, Violation{Exclusion, believers})
		} else if overfull(present) {
			found = append(found, Violation{ToldFirst, present})
		}
	}
	return found
}

// overfull does not use the SDK's own rule, so that a fault in that shows.
func overfull(holds History) bool {
	total := 0
	for _, e := range holds {
		total += e.Weight
	}
	return slices.ContainsFunc(holds, func(e Event) bool { return e.Limit != 0 && total > e.Limit })
}

func checkTokens(holds History) (found []Violation) {
	exclusive := holds.where(func(e Event) bool { return e.Limit == 1 })
	for i := 1; i < len(exclusive); i++ {
		if exclusive[i].Token <= exclusive[i-1].Token {
			found = append(found, Violation{TokensRise, exclusive[i-1 : i+1]})
		}
	}
	return found
}

// Removed is the Loss of a hold whose claim left the store while its lease lived.
const Removed = "removed"

func checkRemovals(holds History, x excuses) (found []Violation) {
	for _, e := range holds {
		if e.Loss == Removed && !x.forgot(e.Asked, e.End) {
			found = append(found, Violation{OwnerOnly, History{e}})
		}
	}
	return found
}
