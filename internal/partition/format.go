package partition

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/coco/coco/sdk/store"
)

// The values of the claims in a set's queue. A claim with any other value is ignored.
const (
	memberPrefix = "member count="
	planPrefix   = "plan "
	planFormat   = planPrefix + "generation=%d count=%d base=%d seats=%s"
	// tokenRadix keeps a plan of 400 members within the 4,096 characters that a user's value may have.
	tokenRadix = 36
)

// MemberValue is the value of the claim of a member with this count.
func MemberValue(count int) string { return memberPrefix + strconv.Itoa(count) }

// ParseMember reports false if a claim in a set's queue is not a member's.
func ParseMember(c *store.Claim) (Member, bool) {
	text, isMember := strings.CutPrefix(c.Value, memberPrefix)
	if !isMember {
		return Member{}, false
	}
	count, ok := parseCount(text)
	return Member{Token: c.Token, Count: count}, ok
}

func parseCount(text string) (int, bool) {
	count, err := strconv.Atoi(text)
	return count, err == nil && count >= 1 && count <= MaxCount
}

// Value is the value of the claim that publishes p, which must have a member.
//
// Commas part the seats. A taken seat is its member's token less the base, then "/" and the member's count
// if that is not the plan's. A vacant seat is "-" and its index in [Plan.Vacant].
func (p Plan) Value() string {
	count := p.Count()
	var base int64
	for _, m := range p.Seats {
		if m.Token != 0 && (base == 0 || m.Token < base) {
			base = m.Token
		}
	}
	seats := make([]string, len(p.Seats))
	for seat, m := range p.Seats {
		if seats[seat] = strconv.FormatInt(m.Token-base, tokenRadix); m.Count != count {
			seats[seat] += "/" + strconv.Itoa(m.Count)
		}
	}
	for i, seat := range p.Vacant {
		seats[seat] = "-" + strconv.Itoa(i)
	}
	return fmt.Sprintf(planFormat, p.Generation, count, base, strings.Join(seats, ","))
}

// parsePlan reports false for anything that [Plan.Value] does not return.
func parsePlan(value string) (Plan, bool) {
	if !strings.HasPrefix(value, planPrefix) {
		return Plan{}, false
	}
	var p Plan
	var count int
	var base int64
	var seats string
	if _, err := fmt.Sscanf(value, planFormat, &p.Generation, &count, &base, &seats); err != nil {
		return Plan{}, false
	}
	p.Vacant = slices.Repeat([]int{-1}, strings.Count(seats, "-"))
	for seat, text := range strings.Split(seats, ",") {
		var m Member
		var ok bool
		if index, vacant := strings.CutPrefix(text, "-"); !vacant {
			m, ok = parseSeat(text, base, count)
		} else if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(p.Vacant) {
			p.Vacant[i], ok = seat, true
		}
		if p.Seats = append(p.Seats, m); !ok {
			return Plan{}, false
		}
	}
	// A generation that could not be followed by a higher one would be the last plan for ever.
	usable := p.Generation > 0 && p.Generation < 1<<62 && p.Count() > 0 && !slices.Contains(p.Vacant, -1)
	return p, usable && p.Value() == value
}

func parseSeat(text string, base int64, count int) (Member, bool) {
	token, ownCount, hasOwn := strings.Cut(text, "/")
	if !hasOwn {
		ownCount = strconv.Itoa(count)
	}
	offset, err := strconv.ParseInt(token, tokenRadix, 64)
	count, ok := parseCount(ownCount)
	return Member{Token: base + offset, Count: count}, ok && err == nil && base+offset > 0
}
