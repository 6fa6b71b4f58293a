package etcdstore

import (
	"context"
	"errors"

	"github.com/coco/coco/sdk/store"
)

// CountBatch counts the parts in one transaction.
func (s *Store) CountBatch(ctx context.Context, l store.Latch, parts ...string) error {
	keys := make([]string, len(parts))
	for i, part := range parts {
		keys[i] = s.keys.Part(l.ID, part)
	}
	_, counted, err := s.countParts(ctx, s.tallyOf(l), keys)
	if err == nil && len(counted) < len(keys) {
		return errors.New("the batch has not counted")
	}
	return err
}
