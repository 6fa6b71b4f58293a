package memstore

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coco/coco/sdk/store"
)

var _ store.RunLister = (*Store)(nil)

// cursor is a text that no other run has.
func (k runKey) cursor() string { return strconv.Itoa(len(k.name)) + ":" + k.name + k.run }

// ListRuns implements [store.RunLister]. Pages are in the order of the runs' cursors.
func (s *Store) ListRuns(ctx context.Context, name, cursor string, limit int) (runs []store.Run, next string, err error) {
	type listed struct {
		cursor string
		run    store.Run
	}
	var later []listed
	err = s.do(ctx, func() error {
		s.recordExpiries.expireDue(time.Now())
		for key, record := range s.runs {
			if (name == "" || key.name == name) && key.cursor() > cursor {
				later = append(later, listed{key.cursor(), store.Run{Name: key.name, Run: key.run, Token: record.token, Expires: record.expiry.at}})
			}
		}
		return nil
	})
	slices.SortFunc(later, func(a, b listed) int { return strings.Compare(a.cursor, b.cursor) })
	if limit = max(limit, 1); len(later) > limit {
		later, next = later[:limit], later[limit-1].cursor
	}
	for _, l := range later {
		runs = append(runs, l.run)
	}
	return runs, next, err
}

// ForgetRun implements [store.RunLister].
func (s *Store) ForgetRun(ctx context.Context, name, run string) (bool, error) {
	return ask(ctx, s, func() (bool, error) {
		record := s.runs[runKey{name, run}]
		if record == nil {
			return false, nil
		}
		s.recordExpiries.expire(record.expiry)
		return !record.expiry.due(time.Now()), nil
	})
}
