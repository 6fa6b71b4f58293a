package partition

import "slices"

// Member is one process's share in a set. The zero Member is nobody.
type Member struct {
	// Token is that of its claim in the set's queue.
	Token int64
	// Count is how many partitions it takes the set to have. It serves none beyond that.
	Count int
}

// Plan says which member should own each partition, in a size that goes by the members and not by the partitions.
//
// Members sit in numbered seats, and [Plan.Owners] works out each seat's partitions by replaying a history:
// the seats were added one by one, and then the vacant ones were given up in order. Each such step moves only
// the partitions of its own seat. A member that leaves adds a step. One that joins takes the seat that was given
// up last, which undoes a step, so the history is never longer than twice the most members there have been.
//
// A Plan is never changed. The zero Plan is the one before the first.
type Plan struct {
	// Generation is one more than that of the plan from which this one was made.
	Generation int64
	// Seats has the zero Member in each vacant seat.
	Seats []Member
	// Vacant lists the vacant seats in the order in which they were given up.
	Vacant []int
}

// Count is the highest count of any member of the plan.
func (p Plan) Count() int { return highestCount(p.Seats) }

func highestCount(members []Member) (count int) {
	for _, m := range members {
		count = max(count, m.Count)
	}
	return count
}

// Next returns the plan that follows p for these members, which are in joining order.
func (p Plan) Next(members []Member) Plan {
	// Seats beyond the count have no partitions. Their members are seated anew each time, so that one of them
	// takes over a seat that is given up, and nobody else is disturbed.
	kept := min(len(p.Seats), highestCount(members))
	next := Plan{
		Generation: p.Generation + 1,
		Seats:      slices.Clone(p.Seats[:kept]),
		Vacant:     slices.DeleteFunc(slices.Clone(p.Vacant), func(seat int) bool { return seat >= kept }),
	}
	standing := setOf(members)
	for seat, m := range next.Seats {
		if m != (Member{}) && !standing[m] {
			next.Seats[seat], next.Vacant = Member{}, append(next.Vacant, seat)
		}
		delete(standing, m)
	}
	for _, m := range members {
		switch last := len(next.Vacant) - 1; {
		case !standing[m]:
		case last >= 0:
			next.Seats[next.Vacant[last]], next.Vacant = m, next.Vacant[:last]
		default:
			next.Seats = append(next.Seats, m)
		}
	}
	return next
}

func setOf(members []Member) map[Member]bool {
	set := make(map[Member]bool, len(members))
	for _, m := range members {
		set[m] = true
	}
	return set
}

// Owners returns, for each partition, the token of the member that should own it. Members of different
// releases follow one plan, so the result is part of the stored format.
func (p Plan) Owners() []int64 {
	count := p.Count()
	if count == 0 {
		return nil
	}
	t := newTable(count)
	for range len(p.Seats) - 1 {
		t.addSeat()
	}
	for _, seat := range p.Vacant {
		t.vacate(seat)
	}
	owners := make([]int64, count)
	for seat, share := range t.shares {
		for _, partition := range share {
			owner := p.Seats[seat]
			if partition >= owner.Count {
				owner = p.substitute(partition)
			}
			owners[partition] = owner.Token
		}
	}
	return owners
}

// substitute picks among the members that serve a partition, for one whose count is too low. Each seat
// draws a fixed lot for the partition, so the choice changes little while a deploy replaces members.
func (p Plan) substitute(partition int) (chosen Member) {
	var highest uint64
	for seat, m := range p.Seats {
		if lot := scramble(uint64(partition)<<32 | uint64(seat)); partition < m.Count && lot >= highest {
			chosen, highest = m, lot
		}
	}
	return chosen
}

// table shares partitions among seats, so that no two taken seats differ by more than one.
type table struct {
	count  int
	shares [][]int
	// order has the taken seats, with the larger shares first. Taking one partition from the first seat and
	// moving that seat to the back keeps it so, as does giving one to the last and moving it to the front.
	order []int
}

// newTable has one seat.
func newTable(count int) *table {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return &table{count: count, shares: [][]int{all}, order: []int{0}}
}

func (t *table) addSeat() {
	seats := len(t.order)
	share := make([]int, t.count/(seats+1))
	for i := range share {
		from := t.order[i%seats]
		last := len(t.shares[from]) - 1
		share[i], t.shares[from] = t.shares[from][last], t.shares[from][:last]
	}
	t.rotate(len(share) % seats)
	t.order, t.shares = append(t.order, len(t.shares)), append(t.shares, share)
}

// vacate needs another seat to be taken.
func (t *table) vacate(seat int) {
	t.order = slices.DeleteFunc(t.order, func(s int) bool { return s == seat })
	seats := len(t.order)
	for i, partition := range t.shares[seat] {
		to := t.order[seats-1-i%seats]
		t.shares[to] = append(t.shares[to], partition)
	}
	t.rotate(seats - len(t.shares[seat])%seats)
	t.shares[seat] = nil
}

// rotate moves the first n seats of the order to its back.
func (t *table) rotate(n int) { t.order = append(t.order[n:], t.order[:n]...) }
